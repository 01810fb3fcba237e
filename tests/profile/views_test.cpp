#include <nlohmann/json.hpp>
#include <sstream>

#include "profile/export.h"
#include "profile/report.h"
#include "support/testing.h"

namespace lamina {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using testing::fails_with;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// Row i takes i + 1 ms.
Profile with_layers(const std::vector<std::string>& names) {
  Profile profile;
  for (const std::string& name : names) {
    const int64_t index = std::ssize(profile.layers);
    const auto ms = static_cast<double>(index + 1);
    profile.layers.push_back({.index = index,
                              .name = name,
                              .type = "Convolution",
                              .source_layers = {name, "relu"},
                              .shapes = {{16, 1024, 112, 112}},
                              .kernel = "winograd 4x4,3x3 mixed",
                              .timing = {ms, ms, ms, ms, 9},
                              .flops = 1'000'000'000,
                              .floor = Floor{ms / 4},
                              .traffic_bytes = 1'234'567,
                              .allocated_bytes = 123'456'789,
                              .in_use_bytes = 123'456'789,
                              .peak_bytes = 123'456'789,
                              .scratch_bytes = 1'234,
                              .weight_bytes = 1'234'567});
  }
  profile.total.timing.time_ms = profile.layers_ms();
  return profile;
}

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

TEST(Text, NeutralisesWhatCouldSteerATerminal) {
  EXPECT_EQ(printable("a\x1b[2J\r\n\xff"), R"(a\x1b[2J\x0d\x0a\xff)");
  EXPECT_EQ(printable(std::string("\0\xc2\x9b\xe2\x80", 5)), R"(\x00\xc2\x9b\xe2\x80)");
  EXPECT_EQ(printable(std::string{'\xe2', '\x80', '\xae'}), R"(\xe2\x80\xae)");
  EXPECT_EQ(printable("卷积/é"), "卷积/é");
}

TEST(Text, ShortensByColumnsAndWholeCharacters) {
  EXPECT_EQ(display_width("卷积e\u0301"), 5);
  EXPECT_EQ(shorten("inception_4a/3x3", 16), "inception_4a/3x3");
  EXPECT_EQ(shorten("inception_4a/3x3_reduce", 21), "incept…_4a/3x3_reduce");
  EXPECT_EQ(shorten("inception_4a/3x3_reduce", 16), "inc…_4a/3x3_red…");
  EXPECT_EQ(shorten("/layer3/layer3.12/conv2/Conv", 20), "layer3.12/conv2/Conv");
  EXPECT_EQ(shorten("/layer3/layer3.12/conv2/Conv +1", 20), "layer3.12/conv2 +1");
  EXPECT_EQ(shorten("0123456789", 5), "01…89");
  EXPECT_EQ(shorten("卷积卷积卷积", 6, Keep::start), "卷积…");
}

TEST(Text, RoundsBeforeChoosingAUnit) {
  EXPECT_EQ(format_bytes(999), "999 B");
  EXPECT_EQ(format_bytes(999'600), "1.00 MB");
  EXPECT_EQ(format_count(25'557'032), "25.6 M");
  EXPECT_EQ(format_time(0.9996), "1.00 ms");
  EXPECT_EQ(format_time(0.0123), "12.3 µs");
}

TEST(Report, FitsEveryWidthWithAnyNames) {
  const std::vector<std::string> pieces{"conv",     "/",    "卷", "e\u0301",
                                        "\x1b[31m", "\xff", "\n", " "};
  std::mt19937 random(3);
  for (int width = 80; width <= 160; ++width) {
    std::vector<std::string> names(4);
    for (std::string& name : names) {
      for (auto count = random() % 60; count > 0; --count) name += pieces[random() % pieces.size()];
    }
    Profile profile = with_layers(names);
    profile.model.name = names[0] + names[1];
    profile.layers[0].type = profile.layers[0].kernel = names[2];
    for (const auto& line : lines_of(to_text(profile, {.memory = width % 3 == 2}, {width}))) {
      EXPECT_EQ(printable(line), line);
      EXPECT_LE(display_width(line), width) << line;
    }
  }
}

TEST(Report, LeadsWithTheCostliestAndSumsTheRest) {
  std::vector<std::string> names(500);
  for (size_t i = 0; i < names.size(); ++i) names[i] = "layer" + std::to_string(i);
  const Profile profile = with_layers(names);
  const auto lines = lines_of(to_text(profile));
  const auto header = std::find_if(lines.begin(), lines.end(),
                                   [](const auto& line) { return line.starts_with("Layer"); });
  ASSERT_GT(lines.end() - header, 28);
  EXPECT_THAT(header[2], StartsWith("layer499 +1"));
  EXPECT_THAT(header[2], HasSubstr("16x1024x112x112"));
  EXPECT_THAT(header[2], EndsWith("25%  compute"));
  EXPECT_THAT(header[27], AllOf(StartsWith("475 more rows"), HasSubstr("113050.0")));
  EXPECT_LT(lines.size(), 50);
  EXPECT_GT(lines_of(to_text(profile, {.all_rows = true})).size(), 500);
  const std::string ordered = to_text(profile, {.sort = "order"});
  EXPECT_LT(ordered.find("layer0 "), ordered.find("layer499 "));
  EXPECT_THAT([&] { to_text(profile, {.sort = "x"}); }, fails_with("expected one of time"));
}

TEST(Report, SaysWhatQualifiesTheFigures) {
  Profile profile = with_layers({"conv"});
  EXPECT_THAT(to_text(profile), Not(AnyOf(HasSubstr("Note"), HasSubstr("Warning"))));
  profile.model.seeded_layer_count = 1;
  profile.total = {.timing = {2.0}, .row_scale = 1.25, .noisy = true};
  EXPECT_THAT(to_text(profile), AllOf(HasSubstr("seeded"), HasSubstr("times 1.25"),
                                      HasSubstr("1.00 ms of a run"), HasSubstr("too noisy")));
}

TEST(Report, HasColourOnlyOnRequest) {
  EXPECT_THAT(to_text(with_layers({"a"})), Not(HasSubstr("\x1b")));
  EXPECT_THAT(to_text(with_layers({"a"}), {}, {.colour = true}), HasSubstr("\x1b[1m"));
}

TEST(Export, LeavesOutWhatIsUnknown) {
  const Profile bare{.layers = {{.name = "conv", .timing = {.time_ms = 2.0}}}};
  const auto json = nlohmann::json::parse(to_json(bare));
  EXPECT_EQ(json["layers"].dump(),
            R"([{"direction":"forward","index":0,"name":"conv","share":1.0,"time_ms":2.0}])");
  EXPECT_EQ(json["machine"].dump(), "{}");
  EXPECT_THAT(to_text(bare), Not(AnyOf(HasSubstr("FLOP"), HasSubstr("Kernel"))));
  EXPECT_THAT(lines_of(to_csv(bare))[1], StartsWith(R"(0,"conv",,"forward",,,,2.0,,)"));
  EXPECT_THAT(to_html(Profile{}), HasSubstr("</div>"));
}

TEST(Export, NamesStayText) {
  const auto json = nlohmann::json::parse(to_json(with_layers({"a\xff\"\n"})));
  EXPECT_EQ(json["layers"][0]["name"], "a\ufffd\"\n");
  const auto csv = lines_of(to_csv(with_layers({"=1+1", " @x", "a,\"b\"-c", "\t-1"})));
  EXPECT_THAT(csv, ElementsAre(StartsWith("index,name,"), StartsWith(R"(0,"'=1+1",)"),
                               StartsWith(R"(1,"' @x",)"), StartsWith(R"(2,"a,""b""-c",)"),
                               StartsWith(R"(3,"\x09-1",)")));
  EXPECT_THAT(to_html(with_layers({"<b>&"})),
              AllOf(HasSubstr("&lt;b&gt;&amp;"), Not(HasSubstr("<b>"))));
}

TEST(Save, ReplacesAFileThroughItsLinkAndKeepsItPrivate) {
  const testing::TemporaryFolder folder;
  const fs::path file = folder.write("old.csv", "old");
  fs::permissions(file, fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(file, folder.path() / "link.csv");
  const Profile profile = with_layers({"a"});
  save(profile, folder.path() / "link.csv");
  EXPECT_EQ(fs::file_size(file), to_csv(profile).size());
  EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 2);
}

TEST(Save, RefusesByName) {
  const testing::TemporaryFolder folder;
  fs::create_directory(folder.path() / "folder.json");
  const auto saving = [&](const char* name) {
    return [&, name] { save(Profile{}, folder.path() / name); };
  };
  EXPECT_THAT(saving("a.txt"), fails_with("got '.txt'"));
  EXPECT_THAT(saving("missing/a.json"), fails_with("No such file or directory"));
  EXPECT_THAT(saving("folder.json"), fails_with("not a regular file"));
}

}  // namespace
}  // namespace lamina

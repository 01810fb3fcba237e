// Our record or another tool's log, and every view of what was read.
#include "harness.h"
#include "profile/export.h"
#include "profile/html.h"
#include "profile/read.h"
#include "profile/report.h"

namespace lamina::fuzz {
namespace {

constexpr size_t kMaxUnpackedBytes = 1 << 16;

void show_comparison(const std::vector<Profile>& results) {
  attempt([&] {
    const Comparison comparison = compare(results, {.fail_above = 0.05});
    to_text(report(comparison, true), {});
    to_json(comparison);
    to_csv(comparison);
    view_data(comparison);
  });
}

// One group of views for each input keeps the fuzzer quick.
void show(const std::vector<Profile>& results, size_t variety) {
  const Profile& result = results.front();
  const size_t style = variety / 5;
  const std::vector<std::string> keys = sort_keys();
  switch (variety % 5) {
    case 0:
      to_text(result, {keys[style % keys.size()], style % 2 == 0, style % 3 == 0},
              {.width = static_cast<int>(1 + style % 130)});
      to_text({overview(results)}, {});
      return;
    case 1:
      to_csv(result);
      to_markdown(result);
      to_trace(result);
      return;
    case 2:
      to_html(result);
      view_data(result);
      return;
    case 3: parse_results(to_json(result), "what was saved"); return;  // must open again
    default: {
      Profile other = results.back();
      if (other.layers.size() > 2) other.layers[1].name += "'";
      show_comparison({result, other});
    }
  }
}

}  // namespace

void feed(std::string_view bytes) {
  std::vector<Profile> results;
  attempt([&] { results = parse_results(bytes, "log", kMaxUnpackedBytes); });
  if (!results.empty()) show(results, bytes.size());
}

}  // namespace lamina::fuzz

#include <fmt/ranges.h>

#include <sstream>

#include "formats/caffe/layers/rules.h"
#include "formats/onnx/spelled_out.h"
#include "formats/tensorflow/rules/rules.h"
#include "support/testing.h"

namespace lamina {
namespace {

// One row for each first letter.
template <class Rules>
std::string table(const Rules& rules) {
  std::map<char, std::vector<std::string>> rows;
  for (const auto& [name, rule] : rules) rows[name.front()].push_back(fmt::format("`{}`", name));
  std::string text = "| | |\n|---|---|\n";
  for (const auto& [letter, names] : rows) {
    text += fmt::format("| {} | {} |\n", letter, fmt::join(names, ", "));
  }
  return text;
}

std::string page() {
  onnx::Rules standard = onnx::rules();
  for (const auto& [name, rule] : onnx::spelled_out_rules()) standard.erase(name);
  return fmt::format(R"(# Layers and ops

What each importer has a rule for. The formats' own pages give the limits. One error lists all that
a model uses beyond these. This page is written from the code, by
`LAMINA_UPDATE_DOCS=1 build/bin/formats_test`.

## Caffe

Besides the source layers; see [Caffe](caffe.md#layers).

{}
## TensorFlow

Besides placeholders, function calls and constant conditions; see [TensorFlow](tensorflow.md#ops).

{}
## ONNX

Besides functions and a constant `If`; see [ONNX](onnx.md#ops).

{})",
                     table(caffe::rules()), table(tensorflow::rules()), table(standard));
}

TEST(OpList, IsUpToDate) {
  const std::filesystem::path file = LAMINA_SOURCE_DIR "/docs/ops.md";
  if (std::getenv("LAMINA_UPDATE_DOCS") != nullptr) std::ofstream(file) << page();
  std::ostringstream saved;
  saved << std::ifstream(file).rdbuf();
  EXPECT_EQ(saved.str(), page()) << "Run this test with LAMINA_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace lamina

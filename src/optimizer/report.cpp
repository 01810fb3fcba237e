#include <fmt/core.h>

#include "optimizer/optimizer.h"

namespace lamina::optimizer {
namespace {

Table layer_table(const Result::Cost& cost) {
  Table table{layer_names(), words("Kernel", 1, 12),
              numbers(fmt::format("Time, batch {}", cost.batch)), numbers("Error")};
  for (const LayerRecord& row : cost.rows) {
    add_row(table, {{row.name},
                    {row.kernel},
                    {format_time(row.timing.time_ms.value_or(0))},
                    {row.error ? format_error(*row.error) : ""}});
  }
  return table;
}

}  // namespace

Page report(const Result& result, const Options& options) {
  Page page;
  Facts facts{{"Wrote", fmt::format("{}, {}", options.output.string(), format_bytes(result.bytes)),
               Tone::strong},
              {"Inputs", format_tensors(result.inputs)},
              {"Layers", fmt::format("{}, from {}", result.nodes, result.source_layers)},
              {"Checked", fmt::format("in float32, outputs differ from the original's by {:.1e}",
                                      result.copy_error)},
              {"Pictures", result.preprocessing},
              {"Labels", result.labels == 0 ? "" : std::to_string(result.labels)}};
  if (const auto& cost = result.cost) {
    page.emplace_back(layer_table(*cost));
    const std::string input =
        cost->files == 0
            ? "seeded input"
            : "a spread of the " + plural(static_cast<int64_t>(cost->files), "calibration file");
    facts.insert(facts.end(),
                 {{"Quantised", plural(static_cast<int64_t>(cost->quantized_layers), "layer")},
                  {"In float32", join(cost->float_layers)},
                  {"Error", fmt::format("{} of the outputs' RMS, on {}", format_error(cost->error),
                                        input)}});
  }
  page.emplace_back(std::move(facts));
  return page;
}

}  // namespace lamina::optimizer

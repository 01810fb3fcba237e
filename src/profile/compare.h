#pragma once

#include <filesystem>

#include "profile/page.h"
#include "profile/record.h"

// Results side by side. The first is the baseline. docs/comparing.md describes the method and JSON.
namespace lamina {

// A time over the baseline's: above 1 is slower. It is per input if the batch sizes differ.
struct Ratio {
  double value = 1;
  std::optional<double> uncertainty;  // relative; absent if neither result tells its spread
  bool is_regression = false;         // beyond both the threshold and the noise

  bool is_significant() const;  // differs from 1 by more than its uncertainty
};

// What one result spent on a group of layers.
struct Spent {
  std::vector<int64_t> rows;  // by `index`; empty if the result lacks these layers
  std::optional<double> time_ms;
  std::optional<Ratio> ratio;  // never for the baseline
};

// The fewest source layers whose time every result can tell apart from that of the others.
struct LayerGroup {
  std::string name;
  std::string type;
  std::string direction;
  std::vector<std::string> source_layers;
  std::vector<Spent> results;
};

struct SetUpDifference {
  std::string field;                // "Engine", "Batch size"
  std::vector<std::string> values;  // for each result; empty if it does not say
};

struct Comparison {
  std::vector<std::string> labels;
  std::vector<SetUpDifference> differences;
  LayerGroup total;
  std::vector<LayerGroup> layers;  // in the baseline's order, then those that it lacks
  std::vector<std::string> notes;
  std::optional<double> fail_above;
  std::vector<std::string> regressions;  // a sentence for each; empty if the gate passes
};

struct CompareOptions {
  std::vector<std::string> labels;   // a name for each result; by default "A", "B" and so on
  std::optional<double> fail_above;  // the gate's threshold, as in 0.05
};

// Takes 2 to 26 results.
Comparison compare(const std::vector<Profile>& results, const CompareOptions& options = {});

// {"format": "lamina-comparison", "version": 1, "labels": [""], "notes": [""],
//  "differences": [{"field": "", "values": [""]}], "fail_above": 0, "regressions": [""],
//  "total": GROUP, "layers": [GROUP]}, where GROUP is
// {"name": "", "type": "", "direction": "", "source_layers": [""], "results": [{"rows": [0],
//  "time_ms": 0, "ratio": 0, "uncertainty": 0, "significant": false, "regression": false}]}
std::string to_json(const Comparison& comparison);
std::string to_csv(const Comparison& comparison);

// Writes the form that the file's ending names. The file is replaced whole or not at all.
void save(const Comparison& comparison, const std::filesystem::path& path);

// Without `all_rows`, the largest changes only.
Page report(const Comparison& comparison, bool all_rows = false);

}  // namespace lamina

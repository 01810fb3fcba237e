#include "profile/alignment.h"

#include <algorithm>
#include <map>
#include <set>

namespace lamina {
namespace {

class DisjointSets {
 public:
  size_t add() { return parents_.emplace_back(parents_.size()); }

  size_t root(size_t item) {
    while (parents_[item] != item) item = parents_[item] = parents_[parents_[item]];
    return item;
  }

  void unite(size_t a, size_t b) { parents_[root(a)] = root(b); }

 private:
  std::vector<size_t> parents_;
};

std::vector<std::string> layers_of(const LayerRecord& row) {
  return row.source_layers.empty() ? std::vector{row.name} : row.source_layers;
}

bool have_the_same_rows(const std::vector<Profile>& results) {
  const auto same = [](const LayerRecord& a, const LayerRecord& b) {
    return a.name == b.name && a.direction == b.direction && a.source_layers == b.source_layers;
  };
  const std::vector<LayerRecord>& first = results.front().layers;
  return std::all_of(results.begin(), results.end(), [&](const Profile& result) {
    return std::equal(first.begin(), first.end(), result.layers.begin(), result.layers.end(), same);
  });
}

// For every row of every result in turn, a number that the rows of one group share.
std::vector<size_t> group_numbers(const std::vector<Profile>& results) {
  // Rows that share a layer can still be told apart if every result has just those rows.
  const bool by_place = have_the_same_rows(results);
  DisjointSets sets;
  std::map<std::pair<std::string, std::string>, size_t> first_rows;
  std::vector<size_t> numbers;
  for (const Profile& result : results) {
    for (size_t place = 0; place < result.layers.size(); ++place) {
      const LayerRecord& row = result.layers[place];
      const size_t item = numbers.emplace_back(sets.add());
      for (const std::string& layer :
           by_place ? std::vector{std::to_string(place)} : layers_of(row)) {
        sets.unite(item, first_rows.try_emplace({row.direction, layer}, item).first->second);
      }
    }
  }
  for (size_t& number : numbers) number = sets.root(number);
  return numbers;
}

std::string whole(std::optional<int64_t> count) { return count ? std::to_string(*count) : ""; }

std::string yes_or_no(std::optional<bool> flag) { return !flag ? "" : *flag ? "yes" : "no"; }

std::vector<std::pair<std::string, std::string>> set_up_of(const Profile& result) {
  const MachineRecord& machine = result.machine;
  const SettingsRecord& settings = result.settings;
  const auto unless_it_ran = [&](const std::string& name) {
    return name == machine.processor ? "" : name;
  };
  std::vector<std::pair<std::string, std::string>> fields{
      {"Model", result.model.name.empty() ? result.model.file : result.model.name},
      {"Model version", result.model.version},
      {"Inputs", format_tensors(result.model.inputs)},
      {"Batch size", whole(settings.batch)},
      {"Engine", result.engine.name},
      {"Engine version", result.engine.version},
      {"Device", settings.device},
      {"Processor", machine.processor},
      {"Instruction set", machine.instruction_set},
      {"Threads", whole(settings.threads)},
      {"Precision", settings.precision},
      {"Algorithms", settings.algorithms},
      {"Fused", yes_or_no(settings.fused)},
      {"Seeded inputs", yes_or_no(settings.seeded_inputs)},
      {"Seeded layers", whole(result.model.seeded_layer_count)},
      {"Platform", machine.platform},
      {"Other CPU", unless_it_ran(machine.cpu)},
      {"Other GPU", unless_it_ran(machine.gpu)},
      {"Architecture", machine.architecture},
      {"OS", machine.os}};
  fields.insert(fields.end(), result.engine.libraries.begin(), result.engine.libraries.end());
  return fields;
}

}  // namespace

std::vector<LayerGroup> align_layers(const std::vector<Profile>& results) {
  const std::vector<size_t> numbers = group_numbers(results);
  auto number = numbers.begin();
  std::vector<LayerGroup> groups;
  std::map<size_t, size_t> places;
  std::set<std::pair<size_t, std::string>> listed;
  for (size_t result = 0; result < results.size(); ++result) {
    for (const LayerRecord& row : results[result].layers) {
      const auto [place, is_new] = places.emplace(*number++, groups.size());
      if (is_new) {
        groups.push_back({.name = layers_of(row).front(),
                          .direction = row.direction,
                          .results = std::vector<Spent>(results.size())});
      }
      LayerGroup& group = groups[place->second];
      const std::vector<std::string> layers = layers_of(row);
      if (group.type.empty() && layers.front() == group.name) group.type = row.type;
      group.results[result].rows.push_back(&row - results[result].layers.data());
      for (const std::string& layer : layers) {
        if (listed.emplace(place->second, layer).second) group.source_layers.push_back(layer);
      }
    }
  }
  return groups;
}

std::vector<SetUpDifference> set_up_differences(const std::vector<Profile>& results) {
  std::vector<SetUpDifference> fields;
  std::map<std::string, size_t> places;
  for (size_t result = 0; result < results.size(); ++result) {
    for (auto& [field, value] : set_up_of(results[result])) {
      const auto [place, is_new] = places.emplace(field, fields.size());
      if (is_new) fields.push_back({field, std::vector<std::string>(results.size())});
      fields[place->second].values[result] = std::move(value);
    }
  }
  std::erase_if(fields, [](const SetUpDifference& field) {
    return std::equal(field.values.begin() + 1, field.values.end(), field.values.begin());
  });
  return fields;
}

}  // namespace lamina

#include "core/suggest.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "core/text.h"

namespace lamina {
namespace {

// How many insertions, deletions, replacements and swaps of neighbours turn `a` into `b`.
size_t edits(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above;
  for (size_t i = 1; i <= a.size(); ++i) {
    const std::vector<size_t> two_above = std::exchange(above, row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({above[j] + 1, row[j - 1] + 1, above[j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

// Neither case nor the dashes before an option make a name another.
std::string essence(std::string_view name) {
  return lower_case(name.substr(std::min(name.find_first_not_of('-'), name.size())));
}

}  // namespace

std::string did_you_mean(std::string_view typed, std::span<const std::string> names) {
  constexpr size_t kLongestSlip = 128;  // comparing is quadratic, and a file may supply both names
  if (typed.size() > kLongestSlip) return "";
  const std::string word = essence(typed);
  const std::string* best = nullptr;
  size_t fewest = std::string::npos;
  for (const std::string& name : names) {
    const std::string candidate = essence(name);
    const bool is_start = word.size() > 2 && candidate.starts_with(word);
    const auto [shorter, longer] = std::minmax({word.size(), candidate.size()});
    if (!is_start && longer - shorter > word.size() / 3) continue;
    const size_t count = is_start ? longer - shorter : edits(word, candidate);
    if ((is_start || count <= word.size() / 3) && count < fewest) {
      best = &name;
      fewest = count;
    }
  }
  return best != nullptr ? ". Did you mean '" + *best + "'?" : "";
}

}  // namespace lamina

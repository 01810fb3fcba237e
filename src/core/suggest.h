#pragma once

#include <span>
#include <string>
#include <string_view>

namespace lamina {

// The end of a message, ". Did you mean 'NAME'?", if `typed` looks like a slip for one of `names`
// or like its start. Otherwise it is empty.
std::string did_you_mean(std::string_view typed, std::span<const std::string> names);

}  // namespace lamina

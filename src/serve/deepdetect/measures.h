#pragma once

#include "serve/fields.h"
#include "train/verdict.h"

namespace lamina::serve {

// Throws unless it is one of `parameters.output.measure`'s names.
void check_measure(const std::string& name);

// The figures of the named measures, under DeepDetect's keys.
Json measure(const std::vector<std::string>& names, std::span<const train::Verdict> verdicts,
             const std::vector<std::string>& classes);

}  // namespace lamina::serve

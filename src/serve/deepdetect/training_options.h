#pragma once

#include "serve/context.h"
#include "train/train.h"

namespace lamina::serve {

// The fine-tuning that a request for /train stands for. Throws for all that can be known before it
// starts. The service must have a repository.
train::Options training_options(const Context& context, const Setup& setup,
                                const Parameters& parameters, const std::vector<std::string>& data);

}  // namespace lamina::serve

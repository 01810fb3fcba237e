#pragma once

#include "cli/command.h"
#include "image/preprocess_options.h"
#include "lamina/model.h"

// The options that several commands share.
namespace lamina::cli {

struct ModelArguments {
  std::string name;  // a path, or "zoo:NAME"
  LoadOptions options;
};

// The settings of which one call of a command can try several.
struct Sweep {
  std::vector<int64_t> batches;
  std::vector<int> threads;
  std::vector<std::string> precisions;

  // Every combination, with the rest from `base`.
  std::vector<LoadOptions> set_ups(const LoadOptions& base) const;
};

// With `sweep`, --batch, --threads and --precision take lists, which go there.
void add_model(Command& command, ModelArguments& model, Sweep* sweep = nullptr);

// The same without MODEL itself.
void add_load_options(Command& command, LoadOptions& options, Sweep* sweep = nullptr);

void add_decoding(Command& command, std::string& decoding);
void add_preprocessing(Command& command, PreprocessOptions& options);

}  // namespace lamina::cli

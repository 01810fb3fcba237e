#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "image/preprocess_options.h"
#include "lamina/model.h"
#include "profile/profiler.h"
#include "profile/report.h"

// Each command takes its parsed arguments, prints its result, and throws if it refuses.
namespace lamina::cli {

struct ModelArguments {
  std::string name;  // a path, or "zoo:NAME"
  LoadOptions options;
};

struct ProfileArguments {
  ModelArguments model;
  std::vector<std::string> inputs;
  PreprocessOptions preprocess;
  ProfileOptions profile;
  ReportOptions report;
  std::vector<std::filesystem::path> files;
  bool wide = false;
  bool json = false;
};
void profile_command(const ProfileArguments& arguments);

struct RunArguments {
  ModelArguments model;
  std::vector<std::string> inputs;
  PreprocessOptions preprocess;
  std::optional<int64_t> top;
  std::optional<std::string> labels;
  std::optional<std::string> save;
  bool json = false;
};
void run_command(const RunArguments& arguments);

struct InspectArguments {
  ModelArguments model;
  bool tensors = false;
  bool wide = false;
  bool json = false;
};
void inspect_command(const InspectArguments& arguments);

struct DevicesArguments {
  bool json = false;
};
void devices_command(const DevicesArguments& arguments);

}  // namespace lamina::cli

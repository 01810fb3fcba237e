#pragma once

#include "cli/command.h"
#include "profile/report.h"

// How the commands that yield profiles show and save them.
namespace lamina::cli {

struct ReportArguments {
  ReportOptions options;
  std::vector<std::filesystem::path> files;
  bool wide = false;
};

void add_report(Command& command, ReportArguments& report);

// Throws if saving to `files` would replace the file that `input` names.
void keep_input(const std::string& input, const std::vector<std::filesystem::path>& files);

}  // namespace lamina::cli

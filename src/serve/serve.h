#pragma once

#include <functional>

#include "image/preprocess_options.h"
#include "lamina/model.h"

namespace lamina::serve {

struct ServeOptions {
  std::vector<std::string> models;  // each a file, or NAME=FILE
  LoadOptions load;                 // its batch is the most requests that share a run
  PreprocessOptions preprocess;     // this and the next two are for `models`
  std::optional<std::filesystem::path> labels;
  std::string decoding = "auto";

  std::string host = "127.0.0.1";
  int port = 8080;
  std::string token;
  std::vector<std::string> names;  // by which clients may know the server
  std::filesystem::path root = ".";
  std::vector<std::string> fetch_hosts;  // HOST or HOST:PORT
  int queue = 128;                       // the most unanswered requests of one service

  std::optional<std::filesystem::path> start_list;
  bool start_list_may_fail = false;

  std::function<void(const std::string&)> print;
  std::function<void(std::string_view)> warn;
};

// Serves until SIGTERM or SIGINT. It moves the whole process into the root, and confines it there.
void serve(const ServeOptions& options);

}  // namespace lamina::serve

#pragma once

#include "serve/deepdetect/parameters.h"
#include "serve/deepdetect/repository.h"
#include "serve/deepdetect/trainer.h"
#include "serve/model.h"
#include "serve/usage.h"

namespace lamina::serve {

// What a service was created with.
struct Setup {
  std::string name;
  std::string description;
  std::string mllib;
  std::string parameters_json = "{}";
  Parameters parameters;  // which each call starts from
  LoadOptions load;

  // A service that a request creates has a repository. One from the command line has `files`.
  std::optional<Repository> repository;
  ModelFiles files;
};

// A named model, with its statistics and its training. Safe to use from several threads.
class Service {
 public:
  Service(Setup setup, int64_t queue) : setup_(std::move(setup)), usage_(queue) {}

  const Setup& setup() const { return setup_; }
  Usage& usage() { return usage_; }
  Trainer& trainer() { return trainer_; }

  // Loads it if need be, cut after the setup's `extract_layer` or the given one, if not empty.
  // Throws while the service trains, and if it has no weights.
  std::shared_ptr<ServedModel> model() { return model(setup_.parameters.extract_layer); }
  std::shared_ptr<ServedModel> model(const std::string& last_layer);
  std::shared_ptr<ServedModel> loaded_model() const;  // or null
  bool has_weights() const;

  // The next call of `model` takes the repository's newest weights.
  void forget_model();

  std::shared_ptr<const Preprocessor> preprocessor(const std::shared_ptr<ServedModel>& model,
                                                   const InputSettings& input);

 private:
  struct Prepared {
    std::weak_ptr<ServedModel> model;
    InputSettings input;
    std::shared_ptr<const Preprocessor> preprocessor;
  };

  ModelFiles files() const;
  std::shared_ptr<ServedModel> load(const std::string& last_layer);

  Setup setup_;
  Usage usage_;
  std::mutex loading_;
  mutable std::mutex mutex_;                                    // never held for long
  std::map<std::string, std::shared_ptr<ServedModel>> models_;  // by their last layer
  Prepared prepared_;                                           // the latest
  std::atomic<bool> has_trained_ = false;
  Trainer trainer_;  // last, so that its thread ends first
};

}  // namespace lamina::serve

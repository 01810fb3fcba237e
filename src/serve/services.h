#pragma once

#include "serve/service.h"

namespace lamina::serve {

// The server's services, by their names in lower case. Safe to use from several threads.
class Services {
 public:
  std::shared_ptr<Service> find(std::string_view name) const;  // or null
  std::shared_ptr<Service> get(std::string_view name) const;   // or throws, with 404
  std::vector<std::shared_ptr<Service>> all() const;

  // Throws unless a service of this name could be added.
  void check_new(const std::string& name) const;
  void add(std::shared_ptr<Service> service);
  void remove(const Service& service);

  // Asks every training to stop, and lets no other start.
  void wind_down();

  // Held while a service is created or deleted or starts to train, since these change files.
  std::mutex changing;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Service>> services_;
  bool is_winding_down_ = false;
};

}  // namespace lamina::serve

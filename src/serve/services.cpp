#include "serve/services.h"

#include "core/text.h"
#include "profile/text.h"
#include "serve/deepdetect/envelope.h"
#include "serve/limits.h"

namespace lamina::serve {

std::shared_ptr<Service> Services::find(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = services_.find(lower_case(name));
  return found == services_.end() ? nullptr : found->second;
}

std::shared_ptr<Service> Services::get(std::string_view name) const {
  if (std::shared_ptr<Service> service = find(name)) return service;
  throw Fault(404, 1002, fmt::format("there is no model named '{:.128}'", name));
}

std::vector<std::shared_ptr<Service>> Services::all() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Service>> all;
  all.reserve(services_.size());
  for (const auto& [name, service] : services_) all.push_back(service);
  return all;
}

void Services::check_new(const std::string& name) const {
  constexpr size_t kMaxName = 128;
  if (name.empty() || name.size() > kMaxName || printable(name) != name || name == "." ||
      name == "..") {
    fail("a service's name must be 1 to {} bytes of printable UTF-8, and not . or ..", kMaxName);
  }
  const std::lock_guard lock(mutex_);
  if (services_.contains(name))
    throw Fault(409, 1014, fmt::format("two models are named '{}': give each as NAME=FILE", name));
  if (std::ssize(services_) >= kMaxServices) fail("there are {} services already", kMaxServices);
}

void Services::add(std::shared_ptr<Service> service) {
  const std::lock_guard lock(mutex_);
  if (is_winding_down_) service->trainer().close();
  const std::string& name = service->setup().name;
  services_.emplace(name, std::move(service));
}

void Services::remove(const Service& service) {
  const std::lock_guard lock(mutex_);
  services_.erase(service.setup().name);
}

void Services::wind_down() {
  const std::lock_guard lock(mutex_);
  is_winding_down_ = true;
  for (const auto& [name, service] : services_) service->trainer().close();
}

}  // namespace lamina::serve

#include "formats/network.h"

#include "core/error.h"

namespace lamina {

std::unique_ptr<Network> open_network(const std::string& model, const OpenOptions&) {
  fail("{} is not in a format that Lamina reads", model);
}

}  // namespace lamina

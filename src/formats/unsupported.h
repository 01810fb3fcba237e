#pragma once

#include <string>
#include <vector>

namespace lamina {

// A layer of any format, as far as connections go. A name may be written again, in place.
struct LayerOutline {
  std::string name;
  std::string type;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  bool is_supported = true;
};

// Throws one message that lists every unsupported op with its layers, and the tensors at which
// --outputs or --inputs would leave them out. `layers` are in running order, and `inputs` are the
// tensors that the user feeds.
void refuse_unsupported(const std::vector<LayerOutline>& layers,
                        const std::vector<std::string>& inputs);

}  // namespace lamina

#pragma once

#include "formats/tensorflow/links.h"

// Turns what TensorFlow spells out in several nodes into what it means. Each leaves alone the
// tensors in `kept`, which the user feeds or asks for.
namespace lamina::tensorflow {

using NameSet = std::set<std::string>;

// A convolution between SpaceToBatchND and BatchToSpaceND is a dilated one. It takes over their
// block, paddings and crops as inputs 2 to 4, and they become identities.
void restore_dilations(std::vector<Node>& nodes, const NameSet& kept);

// Where the graph decodes a picture file into a float batch of one, that batch becomes an input.
// Returns the names of such inputs.
NameSet replace_decoders(std::vector<Node>& nodes, const NameSet& kept);

// Gives a Placeholder of unknown rank the channels of the convolution that it leads to.
void declare_pictures(std::vector<Node>& nodes);

// Follows each Switch whose condition is a constant, such as Keras's learning phase, and drops the
// branch not taken. `nodes` are in running order and list their outputs.
void resolve_conditions(std::vector<Node>& nodes, const NameSet& kept);

}  // namespace lamina::tensorflow

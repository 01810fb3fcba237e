#pragma once

#include "graph/graph.h"

// Turns a classifier, as an importer built it, into one for other classes.
namespace lamina::train {

// Drops the last layer with weights and all after it. In its place, and under its name, which is
// returned, comes an inner product of zeros, after a global average if it was a convolution. The
// scores are then the only output, and the parameters are unfolded. Throws if this is no
// classifier.
std::string replace_head(Graph& graph, int64_t classes);

// Replaces the scores by their softmax, "prob".
void add_probabilities(Graph& graph);

// Adds an input of labels, and replaces the scores by the "loss" and "accuracy" of each picture.
// Returns the log probabilities.
ValueId add_loss(Graph& graph);

}  // namespace lamina::train

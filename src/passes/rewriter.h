#pragma once

#include <deque>
#include <initializer_list>

#include "passes/is_op.h"

namespace lamina {

class Rewriter;

// Looks at a node and back at its producers. Either returns the value that replaces the node's
// output, or adds nothing and returns kAbsent.
using Rule = ValueId (*)(Rewriter& rewriter, const Node& node);

// Offers each node in running order to the rules, and then the nodes that they add. A node goes
// when its last reader does, and the last node added takes over its source layers.
void rewrite(Graph& graph, std::initializer_list<Rule> rules, bool fuse);

// For each value, how many node inputs and graph outputs name it.
std::vector<int> count_uses(const Graph& graph);

// What a rule sees of the graph. Adding a value moves the others, so rules hold no reference to a
// shape or a constant across `add` and `add_constant`. Nodes stay where they are.
class Rewriter {
 public:
  const Graph& graph() const { return graph_; }
  Shape shape(ValueId id) const { return graph_.shape(id); }
  const Tensor* constant(ValueId id) const { return graph_.constant(id); }
  std::optional<float> scalar(ValueId id) const;  // a float32 constant of one element

  // The node that writes the value, if there is one.
  const Node* writer(ValueId id) const;
  // The same, if the current node may take on its work.
  const Node* producer(ValueId id) const;
  // The same, if the value also has just one use.
  const Node* sole_producer(ValueId id) const;
  // Greater for a value that is written later.
  int birth(ValueId id) const;

  // Puts a node where the current one is, or folds it if its inputs are constant.
  ValueId add(Op op, std::vector<ValueId> inputs, std::vector<LayerId> layers);
  ValueId add_constant(Tensor tensor);

 private:
  friend void rewrite(Graph& graph, std::initializer_list<Rule> rules, bool fuse);

  struct Entry {
    Node node;
    bool alive = true;
    int position = -1;  // in the new running order
  };
  struct Links {
    Entry* writer = nullptr;
    int uses = 0;
    ValueId replacement = kAbsent;
  };

  Rewriter(Graph& graph, bool fuse);
  void run(std::initializer_list<Rule> rules);
  bool apply(Rule rule);
  Entry& adopt(Node node);
  ValueId resolve(ValueId id) const;
  std::vector<LayerId> remove_if_unused(Entry& entry);
  void credit(std::vector<LayerId> layers);

  Graph& graph_;
  bool fuse_;
  std::deque<Entry> entries_;
  std::vector<Links> links_;
  std::vector<Entry*> pending_;  // the next to visit is last
  std::vector<Entry*> added_;    // by the rule that is running
  Entry* current_ = nullptr;
};

}  // namespace lamina

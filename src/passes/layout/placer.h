#pragma once

#include "passes/layout/program.h"
#include "passes/layout/wishes.h"

namespace lamina {

// Where the elements of a value lie.
struct Place {
  Address address;
  View view;

  Place sliced(const Slice& slice) const;
  bool is(const Place& other) const {
    return address == other.address && same_layout(view, other.view);
  }
};

// Hands out memory for values to be written to, following their readers' wishes.
class Placer {
 public:
  Placer(const Graph& graph, std::vector<Buffer>& buffers);

  const std::optional<Order>& wished_order(ValueId id) const { return wishes_[id].order; }

  Place input(int32_t port);
  const Place& output(int32_t port) const { return outputs_[port]; }
  Place allocate(const TensorType& type, const Order& order);

  // The part of a concatenation or an output that is set aside for the value, if it has one in an
  // order that suits its readers. A concatenation with no memory yet takes `order` by default.
  std::optional<Place> home(ValueId id, Order order);

  // The memory of a Concat's output, which the first part to be written settles.
  const Place& concatenation(ValueId id, const Order& order);

 private:
  Place add_buffer(Location::Space space, int32_t port, View view);
  void settle(ValueId id, const Order& order);
  std::optional<Place> offer(ValueId id) const;

  const Graph& graph_;
  std::vector<Buffer>& buffers_;
  std::vector<Wish> wishes_;
  std::vector<Place> outputs_;
  std::vector<bool> is_concatenation_;
  std::vector<bool> settled_;
  std::vector<std::optional<Place>> homes_;
};

}  // namespace lamina

#include "backends/cpu/ops/copy_matrix.h"
#include "backends/cpu/ops/op_kernel.h"
#include "backends/cpu/ops/ops.h"
#include "backends/reference/evaluate.h"
#include "backends/reference/scalar.h"

namespace lamina::cpu {
namespace {

// Copies a box of elements between two layouts, a range of tiles at a time.
class BoxCopy {
 public:
  BoxCopy(const View& to, const Strides& from)
      : tiling_(find_matrices(to.shape, {to.strides, from})),
        copy_(matrix_copier(to.dtype)),
        element_size_(static_cast<int64_t>(size_of(to.dtype))) {}

  const Tiling& tiling() const { return tiling_; }

  // `start` has the offsets of the box in the target and in the source.
  void run(const std::byte* from, std::byte* to, Offsets start, int64_t begin, int64_t end) const {
    const Matrices& matrices = tiling_.matrices();
    tiling_.for_each(begin, end, [&](const Tile& tile) {
      copy_(from + (start[1] + tile.at[1]) * element_size_, matrices.steps(1),
            to + (start[0] + tile.at[0]) * element_size_, matrices.steps(0), tile.rows,
            tile.columns);
    });
  }

 private:
  Tiling tiling_;
  CopyMatrix copy_;
  int64_t element_size_;
};

// One of the copies that together fill an output, in order.
struct Move {
  enum class Source : uint8_t { input, output, filler };
  Source source;
  BoxCopy box;
  Offsets start{};
};

class MovesKernel final : public OpKernel {
 public:
  MovesKernel(std::string name, const Task& task, Context& context, std::vector<Move> moves,
              Tensor filler = {})
      : OpKernel(std::move(name), task, context),
        moves_(std::move(moves)),
        filler_(std::move(filler)) {}

  void run(const Buffers& buffers) const override {
    const std::array<const std::byte*, 3> sources{input<std::byte>(buffers), buffers.outputs[0],
                                                  filler_.data()};
    for (const Move& move : moves_) {
      const Tiling& tiling = move.box.tiling();
      share(tiling.count(), tiling.tile_size(), [&](int64_t begin, int64_t end) {
        move.box.run(sources[static_cast<size_t>(move.source)], buffers.outputs[0], move.start,
                     begin, end);
      });
    }
  }

 private:
  std::vector<Move> moves_;
  Tensor filler_;
};

// Adds the moves that extend the filled `box` of the output by `cells` along `axis`. The box starts
// at offset `start`, and `side` is -1 or 1. A border that is wider than the box copies from itself,
// doubling with each move.
void add_border(Pad::Mode mode, View box, int64_t start, int axis, int64_t side, int64_t cells,
                std::vector<Move>& moves) {
  int64_t filled = box.shape[axis];
  const int64_t outward = box.strides[axis] * side;
  int64_t edge = side < 0 ? start : start + (filled - 1) * outward;
  if (mode == Pad::Mode::reflect && filled == 1) mode = Pad::Mode::edge;
  for (int64_t count = cells; cells > 0; cells -= count, filled += count, edge += count * outward) {
    if (mode == Pad::Mode::reflect) count = std::min(cells, filled - 1);
    if (mode == Pad::Mode::wrap) count = std::min(cells, filled);
    box.shape[axis] = count;
    const int64_t lowest = edge + (side < 0 ? count : 1) * outward;
    Strides from = box.strides;
    Move::Source source = Move::Source::output;
    int64_t from_start = 0;
    switch (mode) {
      case Pad::Mode::constant:
        source = Move::Source::filler;
        from.assign(from.size(), 0);
        break;
      case Pad::Mode::edge:
        from[axis] = 0;
        from_start = edge;
        break;
      case Pad::Mode::reflect:
        from[axis] = -from[axis];
        from_start = 2 * edge - lowest;
        break;
      case Pad::Mode::wrap: from_start = lowest - filled * outward; break;
    }
    moves.push_back({source, BoxCopy(box, from), {lowest, from_start}});
  }
}

// Copies one slice of the data for each index.
class GatherKernel final : public OpKernel {
 public:
  GatherKernel(const Task& task, Context& context)
      : OpKernel("gather", task, context),
        op_(std::get<Gather>(task.op)),
        slice_(slice_copy()),
        indices_(index_axes()) {}

  void run(const Buffers& buffers) const override {
    const View& data = input_view();
    const int64_t tiles = slice_.tiling().count();
    share(volume(indices_) * tiles, slice_.tiling().tile_size(), [&](int64_t begin, int64_t end) {
      for (int64_t first = begin - begin % tiles; first < end; first += tiles) {
        const Offsets at = locate(indices_, first / tiles);
        const int64_t cell =
            reference::indexed_cell(input<int64_t>(buffers, 1)[at[1]], data.shape[op_.axis]);
        slice_.run(input<std::byte>(buffers), buffers.outputs[0],
                   {at[0], cell * data.strides[op_.axis]}, std::max<int64_t>(begin - first, 0),
                   std::min(end - first, tiles));
      }
    });
  }

 private:
  BoxCopy slice_copy() const {
    const auto without = [&](Shape list, int count) {
      list.erase(list.begin() + op_.axis, list.begin() + op_.axis + count);
      return list;
    };
    const View& data = input_view();
    return {{{data.dtype, without(data.shape, 1)},
             without(output_view().strides, input_view(1).rank())},
            without(data.strides, 1)};
  }

  Axes index_axes() const {
    const View& indices = input_view(1);
    const auto first = output_view().strides.begin() + op_.axis;
    return merge_axes(indices.shape, {Strides(first, first + indices.rank()), indices.strides});
  }

  Gather op_;
  BoxCopy slice_;
  Axes indices_;
};

}  // namespace

std::unique_ptr<HostKernel> make_copy(const Task& task, Context& context) {
  const Move move{Move::Source::input, BoxCopy(task.outputs[0], task.inputs[0]->view.strides)};
  const bool transposes = move.box.tiling().matrices().is_scattered(1);
  return std::make_unique<MovesKernel>(transposes ? "transpose" : "copy", task, context,
                                       std::vector{move});
}

std::unique_ptr<HostKernel> make_pad(const Task& task, Context& context) {
  const Pad& op = std::get<Pad>(task.op);
  const View& x = task.inputs[0]->view;
  const View& y = task.outputs[0];
  if (x.size() == 0) return nullptr;
  View box{x, y.strides};
  int64_t start = 0;
  for (int axis = 0; axis < x.rank(); ++axis) start += op.before[axis] * y.strides[axis];
  std::vector<Move> moves{{Move::Source::input, BoxCopy(box, x.strides), {start}}};
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    add_border(op.mode, box, start, axis, -1, op.before[axis], moves);
    add_border(op.mode, box, start, axis, 1, op.after[axis], moves);
    start -= op.before[axis] * y.strides[axis];
    box.shape[axis] = y.shape[axis];
  }
  const Tensor filler = reference::evaluate(Cast{x.dtype}, {Tensor::of<float>({}, {op.value})})[0];
  return std::make_unique<MovesKernel>("pad", task, context, std::move(moves), filler);
}

std::unique_ptr<HostKernel> make_gather(const Task& task, Context& context) {
  return std::make_unique<GatherKernel>(task, context);
}

}  // namespace lamina::cpu

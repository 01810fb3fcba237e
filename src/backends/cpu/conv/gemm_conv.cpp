#include "backends/cpu/conv/gemm_conv.h"

namespace lamina::cpu {

GemmConv::Setup::Setup(const ConvProblem& original, const ConvChoice& chosen, ThreadPool& threads)
    : problem(original),
      nominal_multiply_adds(original.multiply_adds()),
      choice(chosen),
      pool(threads) {
  if (Staging::is_needed(original, choice.phases)) {
    problem = staging.emplace(original, choice.phases).staged();
  }
}

GemmConv::GemmConv(const Setup& setup, Pair grid, std::vector<PackedWeights::Matrix> matrices)
    : problem_(setup.problem),
      pool_(setup.pool),
      epilogue_(problem_, problem_.groups),
      weights_(problem_, epilogue_, std::move(matrices), setup.choice.product),
      tiles_(setup.choice.product),
      staging_(setup.staging),
      nominal_multiply_adds_(setup.nominal_multiply_adds),
      tile_(setup.choice.tile),
      grid_(grid),
      team_(setup.choice.team > 0 ? setup.choice.team : pool_.threads()),
      column_parts_(std::min(setup.choice.column_parts, std::ssize(weights_.panels()))),
      row_blocks_(std::clamp(setup.choice.row_blocks, ceil_div(rows(), kMaxBlockRows), rows())),
      skipped_(team_) {
  if (!staging_) return;
  // A staged block is whole lines of the grid or a piece of one, so that little is staged twice.
  const int64_t lines = problem_.batch * grid_[0];
  row_blocks_ =
      std::max(row_blocks_, ceil_div(lines, std::max<int64_t>(kMaxBlockRows / grid_[1], 1)));
  if (row_blocks_ >= lines) {
    row_blocks_ = lines * std::max(row_blocks_ / lines, ceil_div(grid_[1], kMaxBlockRows));
  }
  for (int64_t index = 0; index < row_blocks_; ++index) {
    staged_floats_ =
        std::max(staged_floats_, staging_->scratch_floats(inputs_of(block(index)).lines.size()));
  }
}

Range GemmConv::block(int64_t index) const {
  const int64_t lines = problem_.batch * grid_[0];
  if (!staging_ || row_blocks_ >= lines) return Range{0, rows()}.piece(index, row_blocks_);
  const Range whole = Range{0, lines}.piece(index, row_blocks_);
  return {whole.begin * grid_[1], whole.end * grid_[1]};
}

int64_t GemmConv::block_rows() const {
  const int64_t lines = problem_.batch * grid_[0];
  return staging_ && row_blocks_ < lines ? ceil_div(lines, row_blocks_) * grid_[1]
                                         : ceil_div(rows(), row_blocks_);
}

int64_t GemmConv::widest_part() const {
  int64_t strips = 0;
  for (int64_t index = 0; index < column_parts_; ++index) {
    strips = std::max(strips, weights_.strips_of(part(index)).size());
  }
  return strips * weights_.lanes();
}

GemmConv::Area GemmConv::outputs_of(Range rows) const {
  // Dilated tiles interleave, so they are taken in whole sets.
  const auto cell = [&](int axis, int64_t index, bool end) {
    const int64_t set = tile_[axis] > 1 ? problem_.window.dilations[axis] : 1;
    return std::min((index / set + (end ? 1 : 0)) * set * tile_[axis], problem_.output_size[axis]);
  };
  const auto line = [&](int64_t index, bool end) {
    return index / grid_[0] * problem_.output_size[0] + cell(0, index % grid_[0], end);
  };
  const int64_t first = rows.begin / grid_[1];
  const int64_t last = (rows.end - 1) / grid_[1];
  const Range lines{line(first, false), line(last, true)};
  if (first != last) return {lines, {0, problem_.output_size[1]}};
  return {lines, {cell(1, rows.begin % grid_[1], false), cell(1, (rows.end - 1) % grid_[1], true)}};
}

GemmConv::Area GemmConv::inputs_of(Range rows) const {
  const Window& window = problem_.window;
  const auto cell = [&](int axis, int64_t output, bool end) {
    const int64_t first = output * window.strides[axis] - window.pad_begin[axis];
    return std::clamp<int64_t>(first + (end ? window.extent(axis) : 0), 0,
                               problem_.input_size[axis]);
  };
  const auto line = [&](int64_t output, bool end) {
    const int64_t height = problem_.output_size[0];
    return output / height * problem_.input_size[0] + cell(0, output % height, end);
  };
  const auto [lines, columns] = outputs_of(rows);
  return {{line(lines.begin, false), line(lines.end - 1, true)},
          {cell(1, columns.begin, false), cell(1, columns.end - 1, true)}};
}

// Winograd's algorithm writes its outputs after the product, so it fetches its own; the direct one
// writes during the product, so it fetches those of the next block.
void GemmConv::look_ahead(const Buffers& buffers, Range rows, Range next, Range panels,
                          Lookahead& lookahead) const {
  const Range strips = weights_.strips_of(panels);
  const auto pixels_of = [](const Area& area, int64_t width) {
    return Range{area.lines.begin * width + area.columns.begin,
                 (area.lines.end - 1) * width + area.columns.end};
  };
  if (tile_ == Pair{1, 1}) {
    epilogue_.look_ahead(buffers, strips, next, lookahead);
  } else if (const Area area = outputs_of(rows);
             area.columns.size() * 2 > problem_.output_size[1]) {
    epilogue_.look_ahead(buffers, strips, pixels_of(area, problem_.output_size[1]), lookahead);
  }
  if (next.size() == 0) return;
  const std::byte* input = buffers.inputs[kData];
  const Area area = inputs_of(next);
  if (staging_) {
    staging_->look_ahead(input, {inputs_of(rows).lines.end, area.lines.end}, lookahead);
    return;
  }
  const Window& window = problem_.window;
  if (window.strides[0] > window.kernel[0]) return;
  const int64_t width = problem_.input_size[1];
  const Range pixels = problem_.is_pointwise() ? next
                                               : Range{pixels_of(inputs_of(rows), width).end,
                                                       pixels_of(area, width).end};
  lookahead.add(input + pixels.begin * problem_.input_pitch * problem_.input_bytes(),
                problem_.input_pitch, pixels.size(), problem_.channels, problem_.input_bytes());
}

int64_t GemmConv::start_job(const Buffers& buffers, int64_t job, int member, int worker) const {
  const Range own = jobs_of(member);
  const int64_t index = job % row_blocks_;
  const bool follows = index > 0 && job != own.begin;
  const bool continues = index + 1 < row_blocks_ && job + 1 != own.end;
  const Range rows = block(index);
  const Range panels = part(job / row_blocks_);
  Lookahead lookahead;
  look_ahead(buffers, rows, continues ? block(index + 1) : Range{}, panels, lookahead);

  const size_t share = buffers.scratch_bytes / pool_.threads() / kCacheLine * kCacheLine;
  auto* scratch = reinterpret_cast<float*>(buffers.scratch + worker * share);
  const std::byte* input = buffers.inputs[kData];
  if (staging_) {
    const Area area = inputs_of(rows);
    input = staging_->stage(input, area.lines, area.columns, reinterpret_cast<std::byte*>(scratch));
  }
  // What lies after this layer's weights is the next layer's.
  const float* after =
      continues ? weights_.data(weights_.slabs().front(), panels.begin) : weights_.end();
  Gemm gemm(weights_, tiles_, rows.size(),
            {.weights = follows && continues && weights_stay_cached_, .targets = follows},
            lookahead);
  run_job(buffers, {input, rows, panels, scratch + staged_floats_, after}, gemm);
  return gemm.skipped();
}

void GemmConv::run(const Buffers& buffers) const {
  std::atomic<int64_t> skipped = 0;
  pool_.run(row_blocks_ * column_parts_, [&](int64_t job, int worker) {
    if (const int64_t count = start_job(buffers, job, worker, worker); count != 0) skipped += count;
  });
  if (skipped_[0] != skipped) skipped_[0] = skipped.load();
}

void GemmConv::run_member(const Buffers& buffers, int member, int worker) const {
  const Range jobs = jobs_of(member);
  int64_t skipped = 0;
  for (int64_t job = jobs.begin; job < jobs.end; ++job)
    skipped += start_job(buffers, job, member, worker);
  if (skipped_[member] != skipped) skipped_[member] = skipped;
}

KernelInfo GemmConv::describe(const std::string& algorithm) const {
  int64_t depth = 0;
  for (const PackedWeights::Slab& slab : weights_.slabs()) depth += slab.depth.size();
  int64_t skipped = 0;
  for (const auto& count : skipped_) skipped += count;
  const double strips = static_cast<double>(epilogue_.strips().size());
  const double terms = static_cast<double>(rows() * depth) - static_cast<double>(skipped) / strips;
  const double mixed = weights_.mixed_share();
  const Product product = weights_.product();
  const std::string format = is_narrow(product) ? " " + std::string(number_format(product)) : "";
  return {.name = algorithm + format + (mixed > 0 ? " mixed" : "") +
                  (team_ < pool_.threads() ? " beside" : ""),
          .scratch_bytes = (staged_floats_ + scratch_floats()) * sizeof(float) * pool_.threads(),
          .weight_bytes = weights_.bytes(),
          .gain = nominal_multiply_adds_ / (terms * static_cast<double>(problem_.filters())) /
                  (1 - mixed / 3) * tiles_.find(1, false, false).rate,
          .per_thread_scratch = true};
}

}  // namespace lamina::cpu

#include "image/batch.h"

#include <cstring>

#include "core/error.h"
#include "core/math.h"
#include "core/parallel.h"

namespace lamina {
namespace {

struct Item {
  Tensor input;
  PictureResult result;
};

std::vector<Item> load_all(std::span<const std::filesystem::path> paths,
                           const Preprocessor& preprocessor, int64_t threads) {
  std::vector<Item> items(paths.size());
  in_parallel(items.size(), threads, [&](size_t index) {
    try {
      const Picture picture = read_picture(paths[index]);
      items[index].result.extent = picture.extent();
      items[index].input =
          with_context(paths[index].string(), [&] { return preprocessor.prepare(picture); });
    } catch (const Error& error) {
      items[index].result.error = error.what();
    }
  });
  return items;
}

bool has_a_row_each(const Shape& shape, int64_t batch) {
  return !shape.empty() && shape[0] == batch;
}

bool allows_batch(const Session& session, const std::string& input, Shape shape, int64_t batch) {
  shape[0] = batch;
  try {
    const auto compiled = session.compile({{input, shape}});
    const auto& outputs = compiled->plan.results();
    return std::all_of(outputs.begin(), outputs.end(), [&](const TensorInfo& output) {
      return has_a_row_each(output.shape, batch);
    });
  } catch (const Error&) {
    return false;
  }
}

// One size for all runs, since each further size would be planned and packed anew.
int64_t choose_batch(const Session& session, const Inputs& inputs,
                     const std::optional<Shape>& one) {
  const int64_t declared = inputs.picture_input.shape[0];
  const int64_t safe = std::max<int64_t>(declared, 1);
  if (!one || !inputs.tensors.empty()) return safe;
  const int64_t limit = declared > 0 ? declared : useful_batch(element_count(*one));
  const int64_t count = std::ssize(inputs.pictures);
  const int64_t even = ceil_div(count, ceil_div(count, limit));
  return even != safe && allows_batch(session, inputs.picture_input.name, *one, even) ? even : safe;
}

// Asks the plan, since a list of boxes may by chance be as long as the batch.
void check_rows(const Session& session, const TensorMap& feed, int64_t batch) {
  InputShapes shapes;
  for (const auto& [name, tensor] : feed) shapes[name] = tensor.shape();
  const auto compiled = session.compile(shapes);
  for (const TensorInfo& output : compiled->plan.results()) {
    if (has_a_row_each(output.shape, batch)) continue;
    fail("output '{}' is {}, which has no row for each of {} pictures; give --batch 1", output.name,
         to_string(output.shape), batch);
  }
}

void run_together(const Session& session, const Inputs& inputs, std::span<Item> items,
                  int64_t batch) {
  std::vector<Tensor> pictures;
  for (const Item& item : items) {
    if (item.result.error.empty()) pictures.push_back(item.input);
  }
  if (pictures.empty()) return;
  TensorMap feed = inputs.tensors;
  feed[inputs.picture_input.name] = stack(pictures, batch);
  if (batch > 1) check_rows(session, feed, batch);
  for (const auto& [name, output] : session.run_in_order(feed)) {
    int64_t row = 0;
    for (Item& item : items) {
      if (!item.result.error.empty()) continue;
      item.result.outputs.emplace_back(name, row_of(output, row++, batch));
    }
  }
}

}  // namespace

// Past about eight pictures of the usual size, a batch takes more memory and saves no time.
int64_t useful_batch(int64_t elements) {
  constexpr int64_t kBatchElements = 8 * 3 * 224 * 224;
  constexpr int64_t kMaxBatch = 64;
  return std::clamp<int64_t>(kBatchElements / std::max<int64_t>(elements, 1), 1, kMaxBatch);
}

Tensor row_of(const Tensor& output, int64_t row, int64_t batch) {
  if (batch == 1) return output;
  TensorType type = output.type();
  type.shape[0] = 1;
  return Tensor::borrow(type, output.data() + row * type.byte_size(),
                        std::make_shared<Tensor>(output));
}

Tensor stack(const std::vector<Tensor>& items, int64_t batch) {
  if (batch == 1) return items.front();
  TensorType type = items.front().type();
  type.shape[0] = batch;
  Tensor stacked = Tensor::uninitialized(type);
  for (int64_t row = 0; row < batch; ++row) {
    const Tensor& item = items[row % items.size()];
    if (item.shape() != items.front().shape()) {
      fail("pictures of {} and {} cannot share a batch; give --resize or --crop",
           to_string(items.front().shape()), to_string(item.shape()));
    }
    std::memcpy(stacked.mutable_data() + row * item.byte_size(), item.data(), item.byte_size());
  }
  return stacked;
}

void run_pictures(const Session& session, const Inputs& inputs, const Preprocessor& preprocessor,
                  const std::function<void(size_t, const PictureResult&)>& report) {
  const std::optional<Shape> shape = preprocessor.shape();
  const int64_t batch = choose_batch(session, inputs, shape);
  const size_t group = shape ? batch : 1;  // pictures that keep their own sizes run one by one
  const int threads = std::max(session.backend().device().threads, 1);
  const size_t chunk = round_up(2 * threads, group);
  const std::span paths(inputs.pictures);
  for (size_t first = 0; first < paths.size(); first += chunk) {
    std::vector<Item> items = load_all(paths.subspan(first, std::min(chunk, paths.size() - first)),
                                       preprocessor, threads);
    for (size_t at = 0; at < items.size(); at += group) {
      const auto together = std::span(items).subspan(at, std::min(group, items.size() - at));
      try {
        run_together(session, inputs, together, batch);
      } catch (const Error& error) {
        if (shape) throw;  // the fault is the model's, and not that of one picture's size
        items[at].result.error = fmt::format("{}: {}", paths[first + at].string(), error.what());
      }
      for (size_t i = 0; i < together.size(); ++i) report(first + at + i, together[i].result);
    }
  }
}

}  // namespace lamina

#include "train/data/feed.h"

#include "backends/cpu/thread_pool.h"
#include "core/error.h"
#include "core/math.h"
#include "train/random.h"

namespace lamina::train {
namespace {

Framing varied(Framing framing, const Augmentation& augmentation, Random random) {
  constexpr double kMaxZoom = 1.3;
  Extent& resized = framing.resized;
  if (augmentation.zoom) {
    const auto zoomed = [zoom = std::pow(kMaxZoom, random.uniform())](int64_t side) {
      return std::llround(zoom * static_cast<double>(side));
    };
    resized = {zoomed(resized.height), zoomed(resized.width)};
  }
  if (augmentation.crop) {
    framing.region.top = random.below(resized.height - framing.region.extent.height + 1);
    framing.region.left = random.below(resized.width - framing.region.extent.width + 1);
  }
  framing.mirrored = augmentation.mirror && random.below(2) == 1;
  return framing;
}

// Throws if the example cannot be used.
Framing checked_framing(const Feed& feed, const Example& example, int64_t index) {
  return with_context(feed.dataset->describe(index), [&] {
    const auto& [classes, ignored] = feed.labels;
    if (classes && example.label != ignored && (example.label < 0 || example.label >= *classes)) {
      fail("the label is {}, expected 0 to {}", example.label, *classes - 1);
    }
    return feed.preprocessor.framing(example.picture.extent());
  });
}

std::string fault_of(const Feed& feed, int64_t index) {
  try {
    checked_framing(feed, feed.dataset->read(index), index);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

Shape Feed::batch_shape() const {
  Shape shape = preprocessor.shape().value();
  shape[0] = batch;
  return shape;
}

float Feed::load(int64_t index, uint64_t seed, int64_t position, std::span<float> out) const {
  const Example example = dataset->read(index);
  const Framing framing = varied(checked_framing(*this, example, index), augmentation,
                                 Random(seed, Purpose::augmentation, position));
  preprocessor.prepare(example.picture, framing).read(0, out);
  return static_cast<float>(example.label);
}

void Feed::check(int64_t first, int64_t stride, int threads,
                 const std::function<bool(int64_t done)>& proceed) const {
  constexpr int64_t kNamed = 5;
  const int64_t at_once = 64 * threads;
  const int64_t count = steps_below(dataset->size(), first, stride);
  cpu::ThreadPool pool(threads);
  std::string named;
  int64_t bad = 0;
  for (int64_t done = 0; done < count && proceed(done); done += at_once) {
    std::vector<std::string> faults(std::min(at_once, count - done));
    pool.run(std::ssize(faults), [&](int64_t job, int) {
      faults[job] = fault_of(*this, first + (done + job) * stride);
    });
    for (const std::string& fault : faults) {
      if (!fault.empty() && bad++ < kNamed) named += (named.empty() ? "" : "; ") + fault;
    }
  }
  if (bad == 1) fail("{}", named);
  if (bad > 1) fail("{} pictures cannot be used: {}{}", bad, named, bad > kNamed ? "; ..." : "");
}

}  // namespace lamina::train

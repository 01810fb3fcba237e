#include <atomic>
#include <cstring>
#include <numeric>
#include <thread>

#include "core/error.h"
#include "core/mapped_file.h"
#include "core/pages.h"
#include "core/view.h"
#include "support/testing.h"

namespace lamina::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

// Holds 0, 1, 2 and so on, and counts how often it is read.
Tensor counting(int64_t size, std::atomic<int>& reads) {
  return Tensor::deferred({DType::f32, {size}}, [&](int64_t first, std::span<std::byte> out) {
    ++reads;
    const std::span values(reinterpret_cast<float*>(out.data()), out.size() / sizeof(float));
    std::iota(values.begin(), values.end(), static_cast<float>(first));
  });
}

TEST(Shape, CountsElements) {
  EXPECT_EQ(element_count({}), 1);
  EXPECT_EQ(element_count({2, 3, 4}), 24);
  EXPECT_EQ(element_count({2, 0, 4}), 0);
}

TEST(Shape, RefusesNegativeAndOverflowingDimensions) {
  constexpr int64_t kHuge = int64_t{1} << 32;
  EXPECT_THAT([] { element_count({2, -3}); }, fails_with("2x-3 has a negative"));
  EXPECT_THAT([] { element_count({kHuge, kHuge}); }, fails_with("too many elements"));
  EXPECT_THAT([] { element_count({0, kHuge, kHuge}); }, fails_with("too many elements"));
  EXPECT_THAT([] { element_count({INT64_MAX}); }, fails_with("too many elements"));
}

TEST(Shape, Prints) {
  EXPECT_EQ(to_string(Shape{kFreeDim, 3, 224}), "?x3x224");
  EXPECT_EQ(to_string(Shape{}), "scalar");
}

TEST(Tensor, CopiesAndReshapesShareElements) {
  Tensor tensor = Tensor::zeros({DType::f32, {2, 2}});
  const Tensor flat = tensor.reshaped({4});
  tensor.mutable_values<float>()[3] = 7;
  EXPECT_THAT(floats(flat), ElementsAre(0, 0, 0, 7));
  EXPECT_THAT([&] { tensor.reshaped({5}); }, fails_with("cannot reshape 2x2 to 5"));
}

TEST(Tensor, ChecksTypeAndCount) {
  EXPECT_THAT([] { Tensor::of<float>({3}, {1, 2}); }, fails_with("2 values cannot fill shape 3"));
  EXPECT_THAT([] { Tensor::of<int64_t>({1}, {1}).values<float>(); },
              fails_with("holds int64, expected float32"));
}

TEST(Tensor, KeepsTheOwnerOfBorrowedMemory) {
  auto owner = std::make_shared<float>(5);
  const std::weak_ptr<float> watcher = owner;
  Tensor tensor = Tensor::borrow({DType::f32, {}}, owner.get(), owner);
  owner.reset();
  EXPECT_THAT(floats(tensor), ElementsAre(5));
  tensor = {};
  EXPECT_TRUE(watcher.expired());
}

TEST(DeferredTensor, StreamsWithoutHoldingElements) {
  std::atomic<int> reads = 0;
  const Tensor tensor = counting(int64_t{1} << 40, reads);
  std::vector<float> piece(3);
  tensor.read<float>(10, piece);
  EXPECT_THAT(piece, ElementsAre(10, 11, 12));
  EXPECT_THAT([&] { tensor.read<float>(tensor.size() - 2, piece); }, fails_with("passes the end"));
  EXPECT_THAT([&] { tensor.read<float>(-1, piece); }, fails_with("passes the end"));
}

TEST(DeferredTensor, IsComputedOnceForAllThreads) {
  std::atomic<int> reads = 0;
  const Tensor tensor = counting(1000, reads);
  std::vector<float> seen(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(seen.size());
    for (float& last : seen) threads.emplace_back([&] { last = tensor.values<float>().back(); });
  }
  EXPECT_THAT(seen, Each(999));
  EXPECT_EQ(reads, 1);
}

TEST(MappedFile, ReadsUnalignedTensorsThatOutliveIt) {
  const TemporaryFolder folder;
  const auto path = folder.write("weights", std::string("x\0\0\x80\x3f\0\0\0\x40", 9));
  const Tensor tensor = MappedFile::open(path)->tensor_at(1, {DType::f32, {2}});
  EXPECT_THAT(floats(tensor), ElementsAre(1, 2));
}

TEST(MappedFile, RefusesWhatItCannotRead) {
  const TemporaryFolder folder;
  EXPECT_THAT([&] { MappedFile::open(folder.path() / "absent"); }, fails_with("absent: No such"));
  EXPECT_THAT([&] { MappedFile::open(folder.path()); }, fails_with("not a regular file"));
  EXPECT_TRUE(MappedFile::open(folder.write("empty", ""))->bytes().empty());
  const auto file = MappedFile::open(folder.write("short", "1234"));
  EXPECT_THAT([&] { file->tensor_at(1, {DType::f32, {1}}); }, fails_with("pass the end"));
  EXPECT_THAT([&] { file->tensor_at(SIZE_MAX, {DType::f32, {1}}); }, fails_with("pass the end"));
}

TEST(MappedFile, NoticesAChangeAfterLoading) {
  const TemporaryFolder folder;
  for (const std::string_view replacement : {"abcdefgh", "abc"}) {
    const auto path = folder.write("weights", "12345678");
    last_write_time(path, last_write_time(path) - std::chrono::hours(1));
    const Tensor tensor = MappedFile::open(path)->tensor_at(0, {DType::u8, {8}});
    folder.write("weights", replacement);
    EXPECT_THAT([&] { tensor.data(); }, fails_with("weights changed after it was loaded"));
  }
}

TEST(Pages, AreZeroedAndWritable) {
  for (const size_t size : {size_t{1}, size_t{3} << 20}) {
    const Pages pages(size);
    EXPECT_EQ(pages.data()[size - 1], std::byte{0});
    std::memset(pages.data(), 1, size);
  }
  EXPECT_THAT([] { Pages(size_t{1} << 60); }, fails_with("GB of memory"));
}

TEST(View, KnowsItsPitch) {
  const TensorType type{DType::f32, {2, 3, 4, 5}};
  EXPECT_EQ(dense_view(type).strides, (Strides{60, 20, 5, 1}));
  EXPECT_EQ(channels_last_view(type, 8).strides, (Strides{160, 1, 40, 8}));
  EXPECT_EQ(row_pitch(channels_last_view(type, 8), 1), 8);
  EXPECT_EQ(row_pitch(dense_view(type), 1), 0);
  EXPECT_EQ(row_pitch({type, {200, 1, 40, 8}}, 1), 0) << "a gap between pictures";
  EXPECT_EQ(row_pitch({type, {0, 1, 0, 0}}, 1), 0) << "a broadcast";
  EXPECT_TRUE(is_dense(dense_view(type)));
  EXPECT_FALSE(is_dense(channels_last_view(type, 3)));
}

TEST(View, IgnoresTheStrideOfASingleCell) {
  EXPECT_TRUE(is_dense(channels_last_view({DType::f32, {1, 6, 1, 1}}, 9)));
  EXPECT_EQ(row_pitch(dense_view({DType::f32, {2, 1, 4, 5}}), 1), 1);
}

TEST(View, Broadcasts) {
  EXPECT_EQ(broadcast({3, 1}, {2, 1, 4}), (Shape{2, 3, 4}));
  EXPECT_EQ(broadcast({0}, {1}), Shape{0});
  EXPECT_EQ(broadcast_strides(dense_view({DType::f32, {3, 1}}), {2, 3, 4}), (Strides{0, 1, 0}));
  EXPECT_THAT([] { broadcast({2}, {3}); }, fails_with("2 and 3 do not broadcast"));
}

TEST(Error, GathersContext) {
  EXPECT_THAT([] { with_context("file", [] { with_context("layer", [] { fail("{}", 1); }); }); },
              fails_with("file: layer: 1"));
}

}  // namespace
}  // namespace lamina::testing

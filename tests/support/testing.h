#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <string>

#include "lamina/error.h"
#include "lamina/tensor.h"

namespace lamina::testing {

// Use as EXPECT_THAT([&] { ... }, fails_with("part of the message")).
inline auto fails_with(const std::string& text) {
  return ::testing::ThrowsMessage<Error>(::testing::HasSubstr(text));
}

inline Tensor random_tensor(const Shape& shape, std::mt19937& random, float scale = 1) {
  Tensor tensor = Tensor::uninitialized({DType::f32, shape});
  std::normal_distribution<float> normal(0, scale);
  for (float& value : tensor.mutable_values<float>()) value = normal(random);
  return tensor;
}

inline std::vector<float> floats(const Tensor& tensor) {
  return {tensor.values<float>().begin(), tensor.values<float>().end()};
}

// Relative L2 error. It is NaN, which fails every comparison, if the sizes differ.
inline double relative_error(std::span<const float> actual, std::span<const float> expected) {
  if (actual.size() != expected.size()) return NAN;
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double difference = double{actual[i]} - expected[i];
    error += difference * difference;
    norm += double{expected[i]} * expected[i];
  }
  return error == 0 ? 0 : std::sqrt(error / norm);
}

inline double relative_error(const Tensor& actual, const Tensor& expected) {
  if (actual.shape() != expected.shape()) return NAN;
  return relative_error(actual.values<float>(), expected.values<float>());
}

// Other people's models and pictures, which lie beside the checkout when they are there at all.
inline std::filesystem::path shared_data() {
  return std::filesystem::path(LAMINA_SOURCE_DIR) / ".." / "shared" / "data";
}

#define SKIP_WITHOUT_SHARED_DATA()                                \
  if (!std::filesystem::exists(::lamina::testing::shared_data())) \
  GTEST_SKIP() << "../shared is absent"

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string pattern = std::filesystem::temp_directory_path() / "lamina-XXXXXX";
    path_ = mkdtemp(pattern.data());
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

  std::filesystem::path write(const std::filesystem::path& name, std::string_view bytes) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << bytes;
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

}  // namespace lamina::testing

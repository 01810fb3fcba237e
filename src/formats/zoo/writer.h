#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lamina::zoo {

struct ConvShape {
  int outputs = 0;
  int kernel = 1;
  int stride = 1;
  int pad = kernel / 2;
  int groups = 1;
  bool bias = true;
};

// Writes a prototxt. Each layer reads `top`, the blob that was written last, and replaces it.
class Writer {
 public:
  explicit Writer(int picture_size);

  void layer(const std::string& name, std::string_view type, std::string_view settings = "");
  void in_place(const std::string& name, std::string_view type, std::string_view settings = "");
  void join(const std::string& name, std::string_view type,
            const std::vector<std::string>& bottoms);

  void conv(const std::string& name, const ConvShape& shape);
  void dense(const std::string& name, int outputs);
  void batch_norm(const std::string& name, const std::string& scale_name);
  void max_pool(const std::string& name, int kernel, int stride, int pad = 0);
  void global_average(const std::string& name);
  void lrn(const std::string& name);

  const std::string& text() const { return text_; }

  std::string top;

 private:
  void write(const std::string& name, std::string_view type,
             const std::vector<std::string>& bottoms, std::string_view settings);

  std::string text_;
};

}  // namespace lamina::zoo

#include "formats/zoo/writer.h"

#include <fmt/core.h>

#include <utility>

namespace lamina::zoo {

Writer::Writer(int picture_size) : top("data") {
  write(top, "Input", {},
        fmt::format("input_param {{ shape {{ dim: [1, 3, {0}, {0}] }} }}", picture_size));
}

void Writer::layer(const std::string& name, std::string_view type, std::string_view settings) {
  write(name, type, {std::exchange(top, name)}, settings);
}

void Writer::in_place(const std::string& name, std::string_view type, std::string_view settings) {
  write(name, type, {top}, settings);
}

void Writer::join(const std::string& name, std::string_view type,
                  const std::vector<std::string>& bottoms) {
  top = name;
  write(name, type, bottoms, "");
}

void Writer::conv(const std::string& name, const ConvShape& shape) {
  layer(
      name, "Convolution",
      fmt::format("convolution_param {{ num_output: {} kernel_size: {} stride: {} pad: {} "
                  "group: {} bias_term: {} }}",
                  shape.outputs, shape.kernel, shape.stride, shape.pad, shape.groups, shape.bias));
}

void Writer::dense(const std::string& name, int outputs) {
  layer(name, "InnerProduct", fmt::format("inner_product_param {{ num_output: {} }}", outputs));
}

void Writer::batch_norm(const std::string& name, const std::string& scale_name) {
  in_place(name, "BatchNorm");
  in_place(scale_name, "Scale", "scale_param { bias_term: true }");
}

void Writer::max_pool(const std::string& name, int kernel, int stride, int pad) {
  layer(name, "Pooling",
        fmt::format("pooling_param {{ kernel_size: {} stride: {} pad: {} }}", kernel, stride, pad));
}

void Writer::global_average(const std::string& name) {
  layer(name, "Pooling", "pooling_param { pool: AVE global_pooling: true }");
}

void Writer::lrn(const std::string& name) { layer(name, "LRN", "lrn_param { alpha: 0.0001 }"); }

void Writer::write(const std::string& name, std::string_view type,
                   const std::vector<std::string>& bottoms, std::string_view settings) {
  text_ += fmt::format("layer {{ name: '{}' type: '{}' top: '{}' ", name, type, top);
  for (const std::string& bottom : bottoms) text_ += fmt::format("bottom: '{}' ", bottom);
  text_ += fmt::format("{} }}\n", settings);
}

}  // namespace lamina::zoo

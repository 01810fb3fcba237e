#include "formats/zoo/zoo.h"

#include <fmt/ranges.h>

#include <array>

#include "core/error.h"
#include "core/suggest.h"
#include "formats/zoo/inception.h"
#include "formats/zoo/writer.h"

namespace lamina::zoo {
namespace {

using std::to_string;

constexpr int kClasses = 1000;

// The "conv3" and "relu3" of AlexNet and VGG.
void numbered_conv(Writer& net, const std::string& number, const ConvShape& shape) {
  net.conv("conv" + number, shape);
  net.in_place("relu" + number, "ReLU");
}

void dense_head(Writer& net) {
  for (const std::string number : {"6", "7"}) {
    net.dense("fc" + number, 4096);
    net.in_place("relu" + number, "ReLU");
    net.in_place("drop" + number, "Dropout");
  }
  net.dense("fc8", kClasses);
}

void alexnet(Writer& net) {
  numbered_conv(net, "1", {.outputs = 96, .kernel = 11, .stride = 4, .pad = 0});
  net.lrn("norm1");
  net.max_pool("pool1", 3, 2);
  numbered_conv(net, "2", {.outputs = 256, .kernel = 5, .groups = 2});
  net.lrn("norm2");
  net.max_pool("pool2", 3, 2);
  numbered_conv(net, "3", {.outputs = 384, .kernel = 3});
  numbered_conv(net, "4", {.outputs = 384, .kernel = 3, .groups = 2});
  numbered_conv(net, "5", {.outputs = 256, .kernel = 3, .groups = 2});
  net.max_pool("pool5", 3, 2);
  dense_head(net);
}

void vgg16(Writer& net) {
  for (int stage = 1; stage <= 5; ++stage) {
    for (int step = 1; step <= (stage <= 2 ? 2 : 3); ++step) {
      numbered_conv(net, fmt::format("{}_{}", stage, step), {std::min(32 << stage, 512), 3});
    }
    net.max_pool("pool" + to_string(stage), 2, 2);
  }
  dense_head(net);
}

void scoped_conv(Writer& net, const std::string& scope, const std::string& name,
                 const ConvShape& shape) {
  net.conv(scope + "/" + name, shape);
  net.in_place(scope + "/relu_" + name, "ReLU");
}

// `widths` are those of 1x1, 3x3_reduce, 3x3, 5x5_reduce, 5x5 and pool_proj.
void inception(Writer& net, const std::string& number, const std::array<int, 6>& widths) {
  const std::string scope = "inception_" + number;
  const std::string input = net.top;
  std::vector<std::string> branches;
  const auto end_branch = [&](const std::string& name, const ConvShape& shape) {
    scoped_conv(net, scope, name, shape);
    branches.push_back(std::exchange(net.top, input));
  };
  end_branch("1x1", {widths[0]});
  scoped_conv(net, scope, "3x3_reduce", {widths[1]});
  end_branch("3x3", {widths[2], 3});
  scoped_conv(net, scope, "5x5_reduce", {widths[3]});
  end_branch("5x5", {widths[4], 5});
  net.max_pool(scope + "/pool", 3, 1, 1);
  end_branch("pool_proj", {widths[5]});
  net.join(scope + "/output", "Concat", branches);
}

void googlenet(Writer& net) {
  net.conv("conv1/7x7_s2", {64, 7, 2});
  net.in_place("conv1/relu_7x7", "ReLU");
  net.max_pool("pool1/3x3_s2", 3, 2);
  net.lrn("pool1/norm1");
  scoped_conv(net, "conv2", "3x3_reduce", {64});
  scoped_conv(net, "conv2", "3x3", {192, 3});
  net.lrn("conv2/norm2");
  net.max_pool("pool2/3x3_s2", 3, 2);
  inception(net, "3a", {64, 96, 128, 16, 32, 32});
  inception(net, "3b", {128, 128, 192, 32, 96, 64});
  net.max_pool("pool3/3x3_s2", 3, 2);
  inception(net, "4a", {192, 96, 208, 16, 48, 64});
  inception(net, "4b", {160, 112, 224, 24, 64, 64});
  inception(net, "4c", {128, 128, 256, 24, 64, 64});
  inception(net, "4d", {112, 144, 288, 32, 64, 64});
  inception(net, "4e", {256, 160, 320, 32, 128, 128});
  net.max_pool("pool4/3x3_s2", 3, 2);
  inception(net, "5a", {256, 160, 320, 32, 128, 128});
  inception(net, "5b", {384, 192, 384, 48, 128, 128});
  net.global_average("pool5/7x7_s1");
  net.in_place("pool5/drop_7x7_s1", "Dropout");
  net.dense("loss3/classifier", kClasses);
}

void bottleneck(Writer& net, const std::string& block, int width, int stride, bool projects) {
  const auto unit = [&](const std::string& branch, ConvShape shape, bool rectified) {
    const std::string id = block + "_branch" + branch;
    shape.bias = false;
    net.conv("res" + id, shape);
    net.batch_norm("bn" + id, "scale" + id);
    if (rectified) net.in_place("res" + id + "_relu", "ReLU");
  };
  const std::string input = net.top;
  if (projects) unit("1", {4 * width, 1, stride}, false);
  const std::string shortcut = std::exchange(net.top, input);
  unit("2a", {width, 1, stride}, true);
  unit("2b", {width, 3}, true);
  unit("2c", {4 * width}, false);
  net.join("res" + block, "Eltwise", {shortcut, net.top});
  net.in_place("res" + block + "_relu", "ReLU");
}

// The deeper networks number the blocks of their two long stages, and have no bias in conv1.
template <int kStage3, int kStage4>
void resnet(Writer& net) {
  constexpr bool kDeep = kStage4 > 6;
  net.conv("conv1", {.outputs = 64, .kernel = 7, .stride = 2, .bias = !kDeep});
  net.batch_norm("bn_conv1", "scale_conv1");
  net.in_place("conv1_relu", "ReLU");
  net.max_pool("pool1", 3, 2);
  int stage = 2;
  for (const int blocks : {3, kStage3, kStage4, 3}) {
    for (int block = 0; block < blocks; ++block) {
      const bool numbered = kDeep && blocks > 3 && block > 0;
      const std::string id =
          numbered ? fmt::format("{}b{}", stage, block) : fmt::format("{}{:c}", stage, 'a' + block);
      bottleneck(net, id, 16 << stage, block == 0 && stage > 2 ? 2 : 1, block == 0);
    }
    ++stage;
  }
  net.global_average("pool5");
  net.dense("fc1000", kClasses);
}

void mobile_conv(Writer& net, const std::string& name, ConvShape shape, bool rectified = true) {
  shape.bias = false;
  net.conv(name, shape);
  net.batch_norm(name + "/BatchNorm", name + "/Scale");
  if (rectified) net.in_place(name + "/Relu6", "ReLU6");
}

// Its authors published no Caffe version, so the names are those of their TensorFlow one.
void mobilenet_v2(Writer& net) {
  struct Stage {
    int outputs;
    int blocks;
    int stride;
  };
  constexpr std::array<Stage, 7> kStages{
      {{16, 1, 1}, {24, 2, 2}, {32, 3, 2}, {64, 4, 2}, {96, 3, 1}, {160, 3, 2}, {320, 1, 1}}};
  int channels = 32;
  int number = 0;
  mobile_conv(net, "Conv", {channels, 3, 2});
  for (const Stage& stage : kStages) {
    for (int block = 0; block < stage.blocks; ++block, ++number) {
      const std::string scope =
          number == 0 ? "expanded_conv" : "expanded_conv_" + to_string(number);
      const std::string input = net.top;
      const int wide = number == 0 ? channels : 6 * channels;
      if (number > 0) mobile_conv(net, scope + "/expand", {wide});
      mobile_conv(
          net, scope + "/depthwise",
          {.outputs = wide, .kernel = 3, .stride = block == 0 ? stage.stride : 1, .groups = wide});
      mobile_conv(net, scope + "/project", {stage.outputs}, false);
      if (block > 0) net.join(scope + "/add", "Eltwise", {input, net.top});
      channels = stage.outputs;
    }
  }
  mobile_conv(net, "Conv_1", {1280});
  net.global_average("AvgPool");
  net.dense("Logits", kClasses);
}

struct Entry {
  std::string_view name;
  void (*write)(Writer&) = nullptr;
  int picture_size = 224;
  tensorflow::Definition (*graph)() = nullptr;  // in place of `write`
};

constexpr auto kNetworks = std::to_array<Entry>({
    {"alexnet", alexnet, 227},
    {"googlenet", googlenet},
    {.name = "inception5h", .graph = inception5h},
    {.name = "inception_v3", .graph = inception_v3},
    {"mobilenet_v2", mobilenet_v2},
    {"resnet50", resnet<4, 6>},
    {"resnet101", resnet<4, 23>},
    {"resnet152", resnet<8, 36>},
    {"vgg16", vgg16},
});

}  // namespace

std::vector<std::string> names() {
  std::vector<std::string> all;
  all.reserve(kNetworks.size());
  for (const Entry& entry : kNetworks) all.push_back(fmt::format("zoo:{}", entry.name));
  return all;
}

std::variant<std::string, tensorflow::Definition> definition(std::string_view name) {
  std::vector<std::string> others;
  for (const Entry& entry : kNetworks) {
    if (entry.name == name) {
      if (entry.graph != nullptr) return entry.graph();
      Writer net(entry.picture_size);
      entry.write(net);
      net.layer("prob", "Softmax");
      return net.text();
    }
    others.emplace_back(entry.name);
  }
  fail("there is no built-in network '{}'; there are {}{}", name, fmt::join(names(), ", "),
       did_you_mean(name, others));
}

}  // namespace lamina::zoo

#include "formats/zoo/graph_writer.h"
#include "formats/zoo/inception.h"

namespace lamina::zoo {
namespace {

// The channels of a block's convolutions.
struct Block {
  int64_t one;
  int64_t before_three;
  int64_t three;
  int64_t before_five;
  int64_t five;
  int64_t pooled;
};

Feature rectify(GraphWriter& net, const std::string& name, const Feature& x) {
  return net.apply(name, "Relu", net.bias(name + "_pre_relu", name + "_b", x));
}

Feature unit(GraphWriter& net, const std::string& name, const Feature& x, int64_t outputs,
             int64_t kernel = 1, int64_t stride = 1) {
  return rectify(
      net, name,
      net.conv(name + "_pre_relu/conv", name + "_w", x, outputs, {{kernel, kernel}, stride}));
}

Feature max_pool(GraphWriter& net, const std::string& name, const Feature& x, int64_t stride = 2) {
  return net.pool(name, "MaxPool", x, {{3, 3}, stride});
}

Feature normalize(GraphWriter& net, const std::string& name, const Feature& x) {
  return net.apply(name, "LRN", x, {}, {{"bias", 2.F}, {"alpha", 1e-4F}});
}

Feature mixed(GraphWriter& net, const std::string& name, const Feature& x, const Block& block) {
  const auto narrowed = [&](const std::string& branch, int64_t narrow, int64_t wide, int kernel) {
    return unit(net, branch, unit(net, branch + "_bottleneck", x, narrow), wide, kernel);
  };
  return net.concat(
      name, {unit(net, name + "_1x1", x, block.one),
             narrowed(name + "_3x3", block.before_three, block.three, 3),
             narrowed(name + "_5x5", block.before_five, block.five, 5),
             unit(net, name + "_pool_reduce", max_pool(net, name + "_pool", x, 1), block.pooled)});
}

void classify(GraphWriter& net, const std::string& head, const std::string& output, Feature x) {
  const std::string name = "softmax" + head;
  x = net.matmul(name + "_pre_activation/matmul", name + "_w", x, 1008);
  x = net.bias(name + "_pre_activation", name + "_b", x);
  net.apply(output, "Identity", net.apply(name, "Softmax", x));
}

void auxiliary_head(GraphWriter& net, const std::string& head, const std::string& output,
                    Feature x) {
  x = net.pool("head" + head + "_pool", "AvgPool", x, {{5, 5}, 3, "VALID"});
  x = unit(net, "head" + head + "_bottleneck", x, 128);
  x = net.flatten(x.name + "/reshape", x, 2048);
  const std::string name = "nn" + head;
  x = rectify(net, name, net.matmul(name + "_pre_relu/matmul", name + "_w", x, 1024));
  classify(net, head, output, x);
}

}  // namespace

tensorflow::Definition inception5h() {
  GraphWriter net;
  Feature x = unit(net, "conv2d0", net.picture("input", 224), 64, 7, 2);
  x = normalize(net, "localresponsenorm0", max_pool(net, "maxpool0", x));
  x = unit(net, "conv2d2", unit(net, "conv2d1", x, 64), 192, 3);
  x = max_pool(net, "maxpool1", normalize(net, "localresponsenorm1", x));
  x = mixed(net, "mixed3a", x, {64, 96, 128, 16, 32, 32});
  x = mixed(net, "mixed3b", x, {128, 128, 192, 32, 96, 64});
  x = mixed(net, "mixed4a", max_pool(net, "maxpool4", x), {192, 96, 204, 16, 48, 64});
  auxiliary_head(net, "0", "output", x);
  x = mixed(net, "mixed4b", x, {160, 112, 224, 24, 64, 64});
  x = mixed(net, "mixed4c", x, {128, 128, 256, 24, 64, 64});
  x = mixed(net, "mixed4d", x, {112, 144, 288, 32, 64, 64});
  auxiliary_head(net, "1", "output1", x);
  x = mixed(net, "mixed4e", x, {256, 160, 320, 32, 128, 128});
  x = mixed(net, "mixed5a", max_pool(net, "maxpool10", x), {256, 160, 320, 48, 128, 128});
  x = mixed(net, "mixed5b", x, {384, 192, 384, 48, 128, 128});
  x = net.pool("avgpool0", "AvgPool", x, {{7, 7}, 1, "VALID"});
  classify(net, "2", "output2", net.flatten("avgpool0/reshape", x, x.channels));
  return std::move(net).finish();
}

}  // namespace lamina::zoo

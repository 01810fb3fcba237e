#include "formats/zoo/graph_writer.h"
#include "formats/zoo/inception.h"

namespace lamina::zoo {
namespace {

struct Unit {
  int64_t outputs;
  Pair kernel{1, 1};
  int64_t stride = 1;
  const char* padding = stride == 1 ? "SAME" : "VALID";
};

using Units = std::vector<Unit>;

constexpr Pair k3x3{3, 3};
constexpr Pair k1x7{1, 7};
constexpr Pair k7x1{7, 1};

// conv, conv_1, conv_2 and so on.
std::string numbered(const std::string& name, int number) {
  return number == 0 ? name : name + "_" + std::to_string(number);
}

class InceptionV3 {
 public:
  tensorflow::Definition write() && {
    top_ = chain("", net_.picture("Mul", 299), {{32, k3x3, 2}, {32, k3x3, 1, "VALID"}, {64, k3x3}});
    top_ = unit("conv_3", halve("pool", top_), {80});
    top_ = halve("pool_1", unit("conv_4", top_, {192, k3x3, 1, "VALID"}));
    for (const int64_t pooled : {32, 64, 64}) {
      join({single({64}), tower(0, {{48}, {64, {5, 5}}}), tower(1, {{64}, {96, k3x3}, {96, k3x3}}),
            pool_tower("AvgPool", pooled)});
    }
    join({single({384, k3x3, 2}), tower(0, {{64}, {96, k3x3}, {96, k3x3, 2}}),
          halve(scope() + "pool", top_)});
    for (const int64_t width : {128, 160, 160, 192}) {
      join({single({192}), tower(0, {{width}, {width, k1x7}, {192, k7x1}}),
            tower(1, {{width}, {width, k7x1}, {width, k1x7}, {width, k7x1}, {192, k1x7}}),
            pool_tower("AvgPool", 192)});
    }
    join({tower(0, {{192}, {320, k3x3, 2}}),
          tower(1, {{192}, {192, k1x7}, {192, k7x1}, {192, k3x3, 2}}),
          halve(scope() + "pool", top_)});
    for (const char* pool : {"AvgPool", "MaxPool"}) forked_block(pool);
    classify();
    return std::move(net_).finish();
  }

 private:
  Feature unit(const std::string& name, Feature x, const Unit& unit) {
    x = net_.conv(name + "/Conv2D", name + "/conv2d_params", x, unit.outputs,
                  {unit.kernel, unit.stride, unit.padding});
    const std::string norm = name + "/batchnorm";
    x = net_.apply(norm, "BatchNormWithGlobalNormalization", x,
                   {net_.seeded(norm + "/moving_mean", {x.channels}, kNearZero),
                    net_.seeded(norm + "/moving_variance", {x.channels}, kNearOne),
                    net_.seeded(norm + "/beta", {x.channels}, kNearZero),
                    net_.seeded(norm + "/gamma", {x.channels}, kNearOne)},
                   {{"variance_epsilon", 1e-3F}, {"scale_after_normalization", 0}});
    return net_.apply(name, "Relu", x);
  }

  Feature chain(const std::string& prefix, Feature x, const Units& units) {
    int number = 0;
    for (const Unit& each : units) x = unit(numbered(prefix + "conv", number++), x, each);
    return x;
  }

  Feature halve(const std::string& name, const Feature& x) {
    return net_.pool(name, "MaxPool", x, {k3x3, 2, "VALID"});
  }

  std::string scope() const { return numbered("mixed", block_) + "/"; }
  std::string tower_scope(int number) const { return numbered(scope() + "tower", number) + "/"; }

  Feature single(const Unit& only) { return chain(scope(), top_, {only}); }
  Feature tower(int number, const Units& units) { return chain(tower_scope(number), top_, units); }

  Feature pool_tower(const std::string& op, int64_t outputs) {
    return chain(tower_scope(2), net_.pool(tower_scope(2) + "pool", op, top_, {k3x3}), {{outputs}});
  }

  void join(const std::vector<Feature>& parts) {
    top_ = net_.concat(scope() + "join", parts);
    ++block_;
  }

  // Two of its towers end in a 1x3 and a 3x1 convolution side by side.
  void forked_block(const std::string& pool) {
    std::vector<Feature> parts{single({320})};
    int number = 0;
    for (const Units& trunk : {Units{{384}}, Units{{448}, {384, k3x3}}}) {
      const Feature x = tower(number, trunk);
      const std::string name = tower_scope(number++) + "mixed/conv";
      parts.push_back(unit(name, x, {384, {1, 3}}));
      parts.push_back(unit(numbered(name, 1), x, {384, {3, 1}}));
    }
    parts.push_back(pool_tower(pool, 192));
    join(parts);
  }

  void classify() {
    Feature x = net_.pool("pool_3", "AvgPool", top_, {{8, 8}, 1, "VALID"});
    x = net_.flatten("pool_3/_reshape", x, x.channels);
    x = net_.matmul("softmax/logits/MatMul", "softmax/weights", x, 1008);
    net_.apply("softmax", "Softmax", net_.bias("softmax/logits", "softmax/biases", x));
  }

  GraphWriter net_;
  Feature top_;
  int block_ = 0;
};

}  // namespace

tensorflow::Definition inception_v3() { return InceptionV3().write(); }

}  // namespace lamina::zoo

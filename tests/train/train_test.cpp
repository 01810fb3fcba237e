#include "train/train.h"

#include <fmt/core.h>
#include <lmdb.h>

#include <numeric>
#include <set>

#include "support/testing.h"
#include "train/caffe/filler.h"
#include "train/data/loader.h"
#include "train/exchange.h"
#include "train/update.h"
#include "train/weights.h"

namespace lamina::train {
namespace {

using namespace lamina::testing;
using ::testing::ElementsAre;

TEST(Solver, FollowsEachPolicy) {
  Solver solver{.base_lr = 2,
                .gamma = 0.5,
                .power = 2,
                .stepsize = 3,
                .stepvalues = {2, 6, 7},
                .max_iter = 8};
  const auto rate = [&](std::string_view policy) {
    solver.lr_policy = parse_policy(policy);
    return solver.rate_at(6);
  };
  EXPECT_EQ(rate("fixed"), 2);
  EXPECT_EQ(rate("step"), 0.5);
  EXPECT_EQ(rate("exp"), 2.0 / 64);
  EXPECT_EQ(rate("inv"), 2.0 / 16);
  EXPECT_EQ(rate("poly"), 2.0 / 16);
  EXPECT_EQ(rate("multistep"), 0.5);
  EXPECT_DOUBLE_EQ(rate("sigmoid"), 2 / (1 + std::exp(-1.5)));
}

// One weight's step, as Caffe's solvers state it.
double plain_step(const Solver& s, double rate, double g, double& h, double& u) {
  const double mu = s.momentum;
  const double before = h;
  switch (s.type) {
    case Rule::sgd: return h = mu * h + rate * g;
    case Rule::nesterov: h = mu * h + rate * g; return (1 + mu) * h - mu * before;
    case Rule::adagrad: h += g * g; break;
    case Rule::rmsprop: h = s.rms_decay * h + (1 - s.rms_decay) * g * g; break;
    case Rule::adadelta:
      h = mu * h + (1 - mu) * g * g;
      g *= std::sqrt((u + s.delta) / (h + s.delta));
      u = mu * u + (1 - mu) * g * g;
      return rate * g;
    case Rule::adam:
      h = mu * h + (1 - mu) * g;
      u = s.momentum2 * u + (1 - s.momentum2) * g * g;
      return rate * h / (std::sqrt(u) + s.delta);
  }
  return rate * g / (std::sqrt(h) + s.delta);
}

TEST(Update, MatchesPlainArithmeticAtEveryLength) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 120; ++trial) {
    const Solver solver{.type = static_cast<Rule>(trial % 6),
                        .momentum = 0.8F,
                        .delta = 1e-3F,
                        .l1_decay = trial % 12 > 5};
    const int64_t count = 1 + random() % 70;
    std::vector weights = floats(random_tensor({count + 1}, random));
    weights[0] = 0;
    std::vector<double> expected(weights.begin(), weights.end());
    std::vector history(2, std::vector<float>(count + 1));
    std::vector plain(2, std::vector<double>(count));
    for (int step = 0; step < 3; ++step) {
      const std::vector gradients = floats(random_tensor({count}, random));
      ASSERT_TRUE(apply(solver, {weights.data(),
                                 gradients.data(),
                                 {history[0].data(), history[1].data()},
                                 count,
                                 0.5F,
                                 0.25F,
                                 0.125F}));
      for (int64_t i = 0; i < count; ++i) {
        const double w = expected[i];
        const double gradient = gradients[i] / 2 + (solver.l1_decay ? (w > 0) - (w < 0) : w) / 4;
        expected[i] -= plain_step(solver, 0.125, gradient, plain[0][i], plain[1][i]);
      }
    }
    for (int64_t i = 0; i <= count; ++i) ASSERT_NEAR(weights[i], expected[i], 2e-5) << trial;
  }
}

TEST(Update, TellsOfWeightsThatAreNotFinite) {
  for (const float bad : {1.0F, NAN, INFINITY}) {
    std::vector<float> weights(19);
    std::vector<float> gradients(19, 1);
    std::vector<float> history(19);
    gradients.back() = bad;
    const Update update{weights.data(), gradients.data(), {history.data()}, 19, 1, 0, 1};
    EXPECT_EQ(apply({.type = Rule::adagrad, .delta = 0}, update), bad == 1);
  }
}

Tensor filled(const std::string& type, const Shape& shape, caffe::training::Filler filler = {}) {
  filler.set_type(type);
  return fill(filler, shape, Random(0, Purpose::filler, 0));
}

double mean_square(const Tensor& tensor) {
  return sum_of_squares(tensor.values<float>().data(), tensor.size()) / tensor.size();
}

TEST(Filler, HasCaffesDistributions) {
  const Shape shape{200, 50, 2, 2};
  EXPECT_NEAR(mean_square(filled("xavier", shape)) * 200, 1, 0.03);
  EXPECT_NEAR(mean_square(filled("msra", shape)) * 200, 2, 0.06);
  EXPECT_NEAR(mean_square(filled("uniform", shape)) * 3, 1, 0.03);
  caffe::training::Filler filler;
  filler.set_variance_norm(filler.AVERAGE);
  EXPECT_NEAR(mean_square(filled("xavier", shape, filler)) * 500, 1, 0.03);
  filler.set_std(3);
  filler.set_sparse(50);
  EXPECT_NEAR(mean_square(filled("gaussian", shape, filler)) * 4 / 9, 1, 0.06);
  const std::vector rows = floats(filled("positive_unitball", {2, 5}));
  EXPECT_NEAR(std::accumulate(rows.begin() + 5, rows.end(), 0.0), 1, 1e-6);
  const std::vector tent = floats(filled("bilinear", {2, 1, 4, 4}));
  EXPECT_THAT(std::span(tent).subspan(20, 4), ElementsAre(0.1875, 0.5625, 0.5625, 0.1875));
  EXPECT_THAT([] { filled("he", {1}); }, fails_with("'he', expected constant"));
}

TEST(Exchange, SendsTheSameBucketsEarlyInAnyOrder) {
  struct Recorder : Group {
    int size() const override { return 2; }
    void sum(std::span<float> values) override { sizes.push_back(values.size()); }
    void sum(std::span<double>) override { FAIL(); }
    std::vector<size_t> sizes;
  };
  constexpr int64_t kHalf = 1 << 19;
  std::vector tensors = adjacent_tensors({{kHalf}, {kHalf}, {3}, {2 * kHalf}, {5}});
  std::vector<size_t> order{0, 1, 2, 3, 4};
  do {
    Recorder group;
    Exchange exchange(group, tensors);
    for (const size_t tensor : std::span(order).first(4)) exchange.finished(tensor);
    exchange.wait();
    EXPECT_EQ(group.sizes.size(), order.back() / 2);
    exchange.finished(order.back());
    exchange.wait();
    EXPECT_THAT(group.sizes, ElementsAre(2 * kHalf, 16 + 2 * kHalf, 5));
  } while (std::ranges::next_permutation(order).found);
}

// Record i is a grey 4x4 picture with the label i, whose pixels count up from 16 i.
void write_lmdb(const std::filesystem::path& folder, int count, int channels = 1) {
  MDB_env* environment = nullptr;
  MDB_txn* transaction = nullptr;
  MDB_dbi database = 0;
  mdb_env_create(&environment);
  ASSERT_EQ(mdb_env_open(environment, folder.c_str(), MDB_NOSYNC, 0644), 0);
  mdb_txn_begin(environment, nullptr, 0, &transaction);
  mdb_dbi_open(transaction, nullptr, 0, &database);
  for (int index = 0; index < count; ++index) {
    caffe::training::Datum datum;
    datum.set_channels(channels);
    datum.set_height(4);
    datum.set_width(4);
    datum.set_label(index);
    for (int pixel = 0; pixel < 16; ++pixel) datum.mutable_data()->push_back(16 * index + pixel);
    std::string name = fmt::format("{:02}", index);
    std::string bytes = datum.SerializeAsString();
    MDB_val key{name.size(), name.data()};
    MDB_val value{bytes.size(), bytes.data()};
    mdb_put(transaction, database, &key, &value, 0);
  }
  mdb_txn_commit(transaction);
  mdb_env_close(environment);
}

Feed feed_of(const std::filesystem::path& folder, int64_t batch) {
  const NetworkInfo network{.transform = CaffeTransform{.crop_size = 2}};
  return {.dataset = open_lmdb(folder),
          .preprocessor = {network, {"data", DType::f32, {1, 1, 2, 2}}, {}},
          .batch = batch,
          .shuffle = true,
          .augmentation = {.crop = true, .mirror = true}};
}

TEST(Loader, GivesEachPositionTheSamePictureHoweverItIsRead) {
  const TemporaryFolder folder;
  write_lmdb(folder.path(), 10);
  const Feed whole = feed_of(folder.path(), 600);
  Loader at_once(whole, 7, 0, 1, 1);
  const Batch all = at_once.next();
  const std::vector pixels = floats(all.pictures);
  const std::vector labels = floats(all.labels);

  std::set<std::pair<float, float>> framings;
  for (size_t index = 0; index < labels.size(); ++index) {
    framings.emplace(pixels[4 * index] - 16 * labels[index],
                     pixels[4 * index + 1] - 16 * labels[index]);
    if (index % 10 > 0) continue;
    EXPECT_EQ(std::set(&labels[index], &labels[index] + 10).size(), 10);
  }
  EXPECT_EQ(framings.size(), 3 * 3 * 2);
  EXPECT_FALSE(std::equal(&labels[0], &labels[10], &labels[10]));

  const Feed small = feed_of(folder.path(), 3);
  Loader strided(small, 7, 5, 2, 3);
  for (size_t batch = 5; batch < 200; batch += 2) {
    ASSERT_EQ(floats(strided.next().pictures),
              std::vector(&pixels[12 * batch], &pixels[12 * batch] + 12));
  }
}

TEST(Lmdb, RefusesWhatItCannotRead) {
  const TemporaryFolder folder;
  const auto open = [&] { open_lmdb(folder.path())->read(0); };
  EXPECT_THAT(open, fails_with("LevelDB is not supported"));
  write_lmdb(folder.path(), 0);
  EXPECT_THAT(open, fails_with("is empty"));
  write_lmdb(folder.path(), 3, 3);
  EXPECT_THAT(open, fails_with("record '00': it has 16 bytes and shape 3x4x4"));
  const std::filesystem::path file = folder.path() / "data.mdb";
  resize_file(file, file_size(file) - 1000);
  EXPECT_THAT(open, fails_with("cut short"));
}

TEST(Train, ReportsAndStopsOnRequest) {
  const TemporaryFolder folder;
  create_directory(folder.path() / "set");
  write_lmdb(folder.path() / "set", 4);
  folder.write("net.prototxt", R"(
    layer { name: 'data' type: 'Data' top: 'data' top: 'label' data_param { source: 'set' batch_size: 4 } }
    layer { name: 'a' type: 'InnerProduct' bottom: 'data' top: 'a' inner_product_param { num_output: 4 } }
    layer { name: 'loss' type: 'SoftmaxWithLoss' bottom: 'a' bottom: 'label' })");
  const Options options{
      .model = folder.write(
          "solver.prototxt",
          "net: 'net.prototxt' base_lr: 1e-5 lr_policy: 'fixed' max_iter: 9 test_iter: 1"),
      .load = {.threads = 1}};
  std::atomic<bool> stop = false;
  std::vector<double> losses;
  const auto report = [&](const Progress& progress) {
    if (progress.event == Progress::Event::stepped) losses.push_back(*progress.loss);
    stop = progress.iteration == 3;
  };
  const Progress result = train(options, report, stop);
  ASSERT_EQ(losses.size(), 3);
  EXPECT_NEAR(losses[0], std::log(4), 1e-6);
  EXPECT_LT(losses[2], losses[0]);
  EXPECT_THAT(result.measures, ElementsAre(::testing::Pair("loss", losses[0])));
  EXPECT_EQ(result.snapshot, folder.path() / "solver_iter_3.prototxt");
  EXPECT_TRUE(exists(folder.path() / "solver_iter_3.caffemodel"));
}

}  // namespace
}  // namespace lamina::train

// Pictures, arrays, labels, lists, preprocessing, database records and the state of a snapshot.
#include <lmdb.h>

#include "formats/caffe/blob_file.h"
#include "formats/npy.h"
#include "harness.h"
#include "image/companions.h"
#include "image/labels.h"
#include "image/preprocessor.h"
#include "train/state.h"

namespace lamina::fuzz {
namespace {

namespace fs = std::filesystem;

// Through to a model's input, unless that would be large.
void preprocess(const NetworkInfo& network, const PreprocessOptions& options,
                const Picture& picture, int64_t side) {
  const Preprocessor preprocessor(network, {"x", DType::f32, {1, 3, side, side}}, options);
  const Extent resized = preprocessor.framing(picture.extent()).resized;
  if (1.0 * resized.height * resized.width < 1e4) preprocessor.prepare(picture);
}

Picture small_picture() {
  Picture picture({5, 7});
  std::ranges::fill(picture.pixels(), Pixel{1, 2, 3});
  return picture;
}

void as_settings(std::string_view bytes) {
  const auto apply = [&](const NetworkInfo& network) {
    attempt([&] { preprocess(network, {}, small_picture(), bytes.size() % 2 ? 8 : kFreeDim); });
  };
  for (const char* name : {"preprocessor_config.json", "config.json", "model.preprocess.json"}) {
    const fs::path file = put(name, bytes);
    apply({.format = "onnx", .path = file.parent_path() / "model.onnx"});
    fs::remove(file);
  }
  const std::string text(bytes);
  const NetworkInfo network{.metadata = {{"lamina.preprocess", text}, {"lamina.labels", text}}};
  apply(network);
  attempt([&] { read_companion_labels(network); });
}

// LMDB itself trusts its pages, so the input is one record of a sound database.
void as_record(std::string_view bytes) {
  const fs::path folder = put("data.mdb", "").parent_path();
  MDB_env* environment = nullptr;
  MDB_txn* transaction = nullptr;
  MDB_dbi database = 0;
  MDB_val key{1, const_cast<char*>("0")};
  MDB_val value{bytes.size(), const_cast<char*>(bytes.data())};
  mdb_env_create(&environment);
  mdb_env_open(environment, folder.c_str(), MDB_NOLOCK | MDB_NOSYNC, 0600);
  mdb_txn_begin(environment, nullptr, 0, &transaction);
  mdb_dbi_open(transaction, nullptr, 0, &database);
  mdb_put(transaction, database, &key, &value, 0);
  mdb_txn_commit(transaction);
  mdb_env_close(environment);
  const auto dataset = train::open_lmdb(folder);
  dataset->channels();
  dataset->read(0);
}

train::Course small_course() {
  put("picture.png", encode_png(small_picture()));
  put("list.txt", "picture.png 0\n");
  put("net.prototxt",
      "layer { name: 'd' type: 'ImageData' top: 'd' top: 'l' image_data_param { source: 'list.txt' "
      "} } layer { name: 'p' type: 'PReLU' bottom: 'd' top: 'p' } layer { name: 'loss' type: "
      "'Reduction' bottom: 'p' top: 'loss' loss_weight: 1 }");
  return train::solver_course(
      {.model = put("solver.prototxt", "net: 'net.prototxt' base_lr: 1 lr_policy: 'fixed'")});
}

void as_message(std::string_view bytes) {
  static train::Course course = small_course();
  static train::State state = train::initial_state(course);
  const fs::path file = put("input.solverstate", bytes);
  attempt([&] { train::restore_state(file, course, state); });
  attempt([&] { read_caffe_blob(file).data(); });
  attempt([&] { as_record(bytes); });
  const NetworkInfo network{.transform = CaffeTransform{.mean_file = file}};
  attempt([&] { preprocess(network, {}, small_picture(), 2); });
}

}  // namespace

void feed(std::string_view bytes) {
  if (bytes.empty()) return;
  if (bytes[0] == '{' || bytes[0] == '[') return as_settings(bytes);
  if (bytes[0] == '\x08' || bytes[0] == '\x1a' || bytes[0] == ':') return as_message(bytes);
  const fs::path file = put("input", bytes);
  attempt([&] { read_npy(file); });
  attempt([&] { read_labels(file); });
  attempt([&] { train::read_file_list(file, "root/"); });
  attempt([&] {
    const PreprocessOptions options{.preset = "imagenet", .resize = "9", .crop = "8"};
    preprocess({}, options, read_picture(file), 8);
  });
}

}  // namespace lamina::fuzz

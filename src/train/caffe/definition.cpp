#include "train/caffe/definition.h"

#include <array>

#include "core/error.h"
#include "core/mapped_file.h"
#include "formats/caffe/prototxt.h"
#include "formats/caffe/sources.h"
#include "formats/text_proto.h"

namespace lamina::train {
namespace {

namespace fs = std::filesystem;
namespace schema = caffe::schema;
namespace training = caffe::training;

// The other reading judges most fields. It passes over those for training, wherever they stand and
// whatever they hold, so only this one can tell that they are misplaced or misspelt inside.
bool would_be_lost(const text_proto::UnknownField& field) {
  constexpr auto kForTraining = std::to_array<std::string_view>(
      {"lr_mult", "decay_mult", "blobs_lr", "weight_decay", "propagate_down", "mirror", "source",
       "root_folder", "shuffle"});
  return field.owner == training::Filler::descriptor()->full_name() ||
         field.name.ends_with("filler") || std::ranges::count(kForTraining, field.name) > 0;
}

training::Net parse_training(std::string_view text) {
  training::Net file;
  for (const text_proto::UnknownField& field : text_proto::parse(text, file, {})) {
    if (would_be_lost(field)) fail("{}", field.complaint());
  }
  for (const training::V1Layer& old : file.layers()) {
    training::Layer& layer = *file.add_layer();
    if (!layer.ParseFromString(old.SerializeAsString())) fail("cannot upgrade a layer");
    for (int index = 0; index < std::max(old.blobs_lr_size(), old.weight_decay_size()); ++index) {
      training::Learning& learning = *layer.add_param();
      if (index < old.blobs_lr_size()) learning.set_lr_mult(old.blobs_lr(index));
      if (index < old.weight_decay_size()) learning.set_decay_mult(old.weight_decay(index));
    }
  }
  return file;
}

// Dropout is the same node in both phases, which the backward pass turns on.
void enter_training(schema::Layer& spec) {
  if (spec.type() != "Dropout") {
    if (!spec.has_phase()) spec.set_phase(schema::TRAIN);
    return;
  }
  if (spec.has_phase() && spec.phase() == schema::TEST) {
    spec.mutable_dropout_param()->set_dropout_ratio(0);
  }
  spec.clear_phase();
}

bool reads_files(const caffe::Layer& layer) { return layer.spec.type() == "ImageData"; }

const training::Source& source_of(const caffe::Layer& layer, const training::Layer& given) {
  return reads_files(layer) ? given.image_data_param() : given.data_param();
}

}  // namespace

fs::path locate(const fs::path& written, const fs::path& named_in) {
  const fs::path folder = named_in.parent_path();
  for (const fs::path& path : {written, folder / written, folder / written.filename()}) {
    if (std::error_code ignored; fs::exists(path, ignored)) return path;
  }
  return written;
}

Definition::Definition(fs::path path, schema::Phase phase, const schema::State& state)
    : path_(std::move(path)) {
  const auto file = MappedFile::open(path_);
  with_context(path_.string(), [&] {
    net_ = caffe::parse_prototxt(file->bytes(), phase, state);
    training_ = parse_training(file->bytes());
    if (phase == schema::TEST) return;
    for (caffe::Layer& layer : net_.layers) {
      enter_training(layer.spec);
      const auto& passes = training(layer).propagate_down();
      for (int index = 0; index < std::min(passes.size(), layer.spec.bottom_size()); ++index) {
        const size_t writer = net_.blobs[layer.bottoms[index]].writer;
        if (!passes[index] && !caffe::is_source(net_.layers[writer])) {
          fail("{}: propagate_down: false is not supported; lr_mult: 0 freezes a layer",
               layer.describe());
        }
      }
    }
  });
}

const training::Layer& Definition::training(const caffe::Layer& layer) const {
  return layer.position ? training_.layer(*layer.position) : training::Layer::default_instance();
}

const caffe::Layer& Definition::data_layer() const {
  const caffe::Layer* found = nullptr;
  for (const caffe::Layer& layer : net_.layers) {
    if (!caffe::is_source(layer)) continue;
    if (found != nullptr || (layer.spec.type() != "Data" && !reads_files(layer))) {
      fail("{} feeds the {} phase, expected a single layer of type Data or ImageData",
           layer.describe(), schema::Phase_Name(net_.phase));
    }
    found = &layer;
  }
  if (found == nullptr || found->tops.empty() || found->tops.size() > 2) {
    fail("the {} phase needs a Data or ImageData layer with one or two tops",
         schema::Phase_Name(net_.phase));
  }
  return *found;
}

std::shared_ptr<const Dataset> Definition::open_dataset(const caffe::Layer& layer) const {
  const training::Source& source = source_of(layer, training(layer));
  if (source.source().empty()) fail("it has no source");
  const fs::path path = locate(source.source(), path_);
  if (!reads_files(layer)) return open_lmdb(path);
  std::vector<LabelledFile> files = read_file_list(path, source.root_folder());
  // All paths start from one place: where Caffe would be started, or else the list's folder.
  std::error_code ignored;
  if (!exists(files[0].path, ignored) && exists(path.parent_path() / files[0].path, ignored)) {
    for (LabelledFile& file : files) file.path = path.parent_path() / file.path;
  }
  return open_files(std::move(files));
}

Feed Definition::open_feed(std::optional<int64_t> batch) const {
  const caffe::Layer& layer = data_layer();
  const training::Layer& given = training(layer);
  const training::Source& source = source_of(layer, given);
  Shape shape = caffe::declared_shape(layer, layer.tops.front());
  NetworkInfo network{.path = path_,
                      .transform = caffe::declared_transform(layer).value_or(CaffeTransform{})};
  return with_context(layer.describe(), [&] {
    const std::shared_ptr<const Dataset> dataset = open_dataset(layer);
    if (shape[1] == kFreeDim) shape[1] = dataset->channels();
    if (shape[2] == kFreeDim || shape[3] == kFreeDim) {
      const auto [height, width] = dataset->read(0).picture.extent();
      network.transform->resize = {shape[2] = height, shape[3] = width};
    }
    return Feed{.dataset = dataset,
                .preprocessor = {network, {layer.spec.top(0), DType::f32, shape}, {}},
                .batch = batch.value_or(shape[0]),
                .shuffle = source.shuffle(),
                .augmentation = {.crop = net_.phase == schema::TRAIN,
                                 .mirror = source.mirror() || given.transform_param().mirror()}};
  });
}

float Definition::loss_weight(caffe::BlobId blob) const {
  const caffe::Layer& layer = net_.layers[net_.blobs[blob].writer];
  const auto top = static_cast<int>(blob - layer.tops.front());
  if (top < layer.spec.loss_weight_size()) return layer.spec.loss_weight(top);
  return top == 0 && layer.spec.type().ends_with("Loss") ? 1 : 0;
}

}  // namespace lamina::train

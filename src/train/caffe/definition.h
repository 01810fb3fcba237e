#pragma once

#include "formats/caffe/net.h"
#include "formats/caffe/training.pb.h"
#include "train/course.h"

namespace lamina::train {

// Caffe reads paths from wherever it was started, and folders move. So this also looks from, and
// in, the folder of the file that `named_in`. If nothing is there, it is the path as written.
std::filesystem::path locate(const std::filesystem::path& written,
                             const std::filesystem::path& named_in);

// One phase of a network's file, with what the file says about training.
class Definition {
 public:
  Definition(std::filesystem::path path, caffe::schema::Phase phase,
             const caffe::schema::State& state);

  const std::filesystem::path& path() const { return path_; }
  const caffe::Net& net() const { return net_; }
  const caffe::training::Layer& training(const caffe::Layer& layer) const;

  // The one Data or ImageData layer. Throws if there is none, or if another layer feeds the net.
  const caffe::Layer& data_layer() const;

  // Opens that layer's pictures.
  Feed open_feed(std::optional<int64_t> batch) const;

  float loss_weight(caffe::BlobId blob) const;

 private:
  std::shared_ptr<const Dataset> open_dataset(const caffe::Layer& layer) const;

  std::filesystem::path path_;
  caffe::Net net_;
  caffe::training::Net training_;
};

}  // namespace lamina::train

#include <lmdb.h>

#include "core/error.h"
#include "core/math.h"
#include "formats/caffe/training.pb.h"
#include "train/data/dataset.h"

namespace lamina::train {
namespace {

namespace fs = std::filesystem;
using caffe::training::Datum;

template <class T>
using Handle = std::unique_ptr<T, void (*)(T*)>;

void check(int status) {
  if (status != MDB_SUCCESS) fail("{}", mdb_strerror(status));
}

std::string_view view(const MDB_val& value) {
  return {static_cast<const char*>(value.mv_data), value.mv_size};
}

// From planes of bytes, in the order blue, green, red.
Picture to_picture(const Datum& datum) {
  if (!datum.float_data().empty()) fail("it holds floats, expected the bytes of a picture");
  const Shape shape{datum.channels(), datum.height(), datum.width()};
  if ((shape[0] != 1 && shape[0] != 3) || element_count(shape) != std::ssize(datum.data())) {
    fail("it has {} bytes and shape {}, expected a picture with 1 or 3 channels",
         datum.data().size(), to_string(shape));
  }
  Picture picture({shape[1], shape[2]});
  const size_t plane = shape[0] == 1 ? 0 : picture.pixels().size();
  const auto* blue = reinterpret_cast<const uint8_t*>(datum.data().data());
  for (Pixel& pixel : picture.pixels()) {
    pixel = {blue[2 * plane], blue[plane], blue[0], 0};
    ++blue;
  }
  return picture;
}

// One read transaction stays open, so the records keep their places in the mapped file.
class Lmdb final : public Dataset {
 public:
  explicit Lmdb(fs::path folder) : folder_(std::move(folder)) {
    with_context(folder_.string(), [&] {
      open();
      list_records();
    });
  }

  int64_t size() const override { return std::ssize(records_); }

  std::string describe(int64_t index) const override {
    return fmt::format("{}: record '{}'", folder_.string(), records_[index].key);
  }

  Example read(int64_t index) const override {
    const Datum datum = parse(index);
    return {with_context(
                describe(index),
                [&] { return datum.encoded() ? decode_picture(datum.data()) : to_picture(datum); }),
            datum.label()};
  }

  // Encoded records need not state their channels.
  int64_t channels() const override {
    constexpr int64_t kSampled = 100;
    if (const int32_t stated = parse(0).channels(); stated > 0) return stated == 1 ? 1 : 3;
    const auto is_grey = [](Pixel pixel) {
      return pixel.red == pixel.green && pixel.red == pixel.blue;
    };
    for (int64_t index = 0; index < size(); index += ceil_div(size(), kSampled)) {
      if (!std::ranges::all_of(read(index).picture.pixels(), is_grey)) return 3;
    }
    return 1;
  }

 private:
  struct Record {
    std::string_view key;
    std::string_view value;
  };

  void open() {
    const fs::path file = folder_ / "data.mdb";
    if (std::error_code ignored; !fs::is_regular_file(file, ignored)) {
      fail("there is no data.mdb, expected an LMDB folder (LevelDB is not supported)");
    }
    MDB_env* environment = nullptr;
    check(mdb_env_create(&environment));
    environment_.reset(environment);
    // Without locks, the folder may be read-only and may be opened twice.
    check(mdb_env_open(environment, folder_.c_str(), MDB_RDONLY | MDB_NOLOCK | MDB_NOTLS, 0));
    MDB_envinfo info{};
    MDB_stat statistics{};
    check(mdb_env_info(environment, &info));
    check(mdb_env_stat(environment, &statistics));
    if (fs::file_size(file) / statistics.ms_psize <= info.me_last_pgno) {
      fail("data.mdb is cut short, at {} bytes", fs::file_size(file));
    }
    MDB_txn* transaction = nullptr;
    check(mdb_txn_begin(environment, nullptr, MDB_RDONLY, &transaction));
    transaction_.reset(transaction);
  }

  void list_records() {
    MDB_dbi database = 0;
    check(mdb_dbi_open(transaction_.get(), nullptr, 0, &database));
    MDB_cursor* opened = nullptr;
    check(mdb_cursor_open(transaction_.get(), database, &opened));
    const Handle<MDB_cursor> cursor(opened, mdb_cursor_close);
    MDB_val key{};
    MDB_val value{};
    int status = 0;
    while ((status = mdb_cursor_get(opened, &key, &value, MDB_NEXT)) == MDB_SUCCESS) {
      records_.push_back({view(key), view(value)});
    }
    if (status != MDB_NOTFOUND) check(status);
    if (records_.empty()) fail("the database is empty");
  }

  Datum parse(int64_t index) const {
    const std::string_view bytes = records_[index].value;
    Datum datum;
    if (bytes.size() > INT32_MAX ||
        !datum.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
      fail("{} is not a Caffe Datum", describe(index));
    }
    return datum;
  }

  fs::path folder_;
  Handle<MDB_env> environment_{nullptr, mdb_env_close};
  Handle<MDB_txn> transaction_{nullptr, mdb_txn_abort};
  std::vector<Record> records_;
};

}  // namespace

std::shared_ptr<const Dataset> open_lmdb(const fs::path& folder) {
  return std::make_shared<Lmdb>(folder);
}

}  // namespace lamina::train

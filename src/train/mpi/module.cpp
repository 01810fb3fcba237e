#include <mpi.h>

#include <algorithm>

#include "lamina/error.h"
#include "train/group.h"

namespace lamina::train {
namespace {

// MPI's default handler ends all processes on any failure, so no call here returns one.
class MpiGroup final : public Group {
 public:
  MpiGroup() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    if (provided < MPI_THREAD_SERIALIZED) throw Error("this MPI was built without threads");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  void sum(std::span<float> values) override { sum_as(MPI_FLOAT, values); }
  void sum(std::span<double> values) override { sum_as(MPI_DOUBLE, values); }
  void leave() override { MPI_Finalize(); }

 private:
  template <class T>
  static void sum_as(MPI_Datatype type, std::span<T> values) {
    constexpr size_t kMaxCount = size_t{1} << 28;  // MPI counts in int
    for (size_t first = 0; first < values.size(); first += kMaxCount) {
      const auto count = static_cast<int>(std::min(kMaxCount, values.size() - first));
      MPI_Allreduce(MPI_IN_PLACE, &values[first], count, type, MPI_SUM, MPI_COMM_WORLD);
    }
  }

  int rank_ = 0;
  int size_ = 1;
};

}  // namespace
}  // namespace lamina::train

void lamina_join_group(std::shared_ptr<lamina::train::Group>& group) {
  group = std::make_shared<lamina::train::MpiGroup>();
}

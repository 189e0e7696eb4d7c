#include <fusde/mpi/mpi_team.hpp>

#include <exception>
#include <limits>

#include <fusde/kernels/backend.hpp>
#include <fusde/kernels/devices.hpp>

#include "gpu_links.hpp"

namespace fusde {
namespace {

MPI_Datatype mpi_type(const Tensor& x) { return x.dtype() == DType::kFloat32 ? MPI_FLOAT : MPI_DOUBLE; }

int mpi_count(const Tensor& x) {
  require(x.count() <= std::numeric_limits<int>::max(), "an MPI message must have under 2^31 numbers, not ", x.count());
  return static_cast<int>(x.count());
}

Tensor on_cpu(const Tensor& x) { return x.device()->name() == "cpu" ? x : Tensor(x.to_array(), cpu_device()); }

void copy_back(const Tensor& to, const Tensor& from) {
  if (to.data() != from.data())
    to.device()->upload(to.data(),
                        {from.data<std::byte>(), static_cast<std::size_t>(from.count() * size_of(from.dtype()))});
}

class MpiTeam final : public Team {
 public:
  explicit MpiTeam(bool use_gpus) {
    int started = 0;
    check_mpi(MPI_Initialized(&started), "say whether it has started");
    owns_mpi_ = started == 0;
    int provided = 0;
    if (owns_mpi_) check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided), "start");
    check_mpi(MPI_Comm_dup(MPI_COMM_WORLD, &world_), "copy its communicator");
    check_mpi(MPI_Comm_set_errhandler(world_, MPI_ERRORS_RETURN), "be set to return errors");
    check_mpi(MPI_Comm_rank(world_, &rank_), "give the rank");
    check_mpi(MPI_Comm_size(world_, &size_), "count the processes");
    if (use_gpus) gpus_ = link_gpus(world_, *this);
  }
  MpiTeam(const MpiTeam&) = delete;
  MpiTeam& operator=(const MpiTeam&) = delete;

  // Ending MPI waits for the others. A process that fails must leave without that, so that the launcher stops them.
  ~MpiTeam() override {
    gpus_.reset();
    int ended = 0;
    if (std::uncaught_exceptions() > 0 || MPI_Finalized(&ended) != MPI_SUCCESS || ended != 0) return;
    MPI_Comm_free(&world_);
    if (owns_mpi_) MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void sum(const Tensor& x) override {
    if (gpus_ != nullptr && x.device()->name() == "cuda") return gpus_->sum(x);
    const Tensor host = on_cpu(x);
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, host.data(), mpi_count(x), mpi_type(x), MPI_SUM, world_), "sum");
    copy_back(x, host);
  }

  void gather(const Tensor& all, const Tensor& own) override {
    if (gpus_ != nullptr && own.device()->name() == "cuda") return gpus_->gather(all, own);
    const Tensor part = on_cpu(own);
    const Tensor host = part.data() == own.data() ? all : part.empty_like(all.shape());
    check_mpi(
        MPI_Allgather(part.data(), mpi_count(own), mpi_type(own), host.data(), mpi_count(own), mpi_type(own), world_),
        "gather");
    copy_back(all, host);
  }

 private:
  bool owns_mpi_;
  MPI_Comm world_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  TeamPtr gpus_;
};

}  // namespace

TeamPtr mpi_team(bool use_gpus) { return std::make_shared<MpiTeam>(use_gpus); }

}  // namespace fusde

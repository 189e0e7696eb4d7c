#include "gpu_links.hpp"

#ifdef FUSDE_HAS_CUDA
#include <cuda_runtime_api.h>
#endif
#ifdef FUSDE_HAS_NCCL
#include <nccl.h>
#endif

namespace fusde {
namespace {

#ifdef FUSDE_HAS_NCCL
void check_nccl(ncclResult_t status, const char* action) {
  if (status != ncclSuccess) throw DeviceError(message("NCCL could not ", action, ": ", ncclGetErrorString(status)));
}

// Its messages are queued on the tensors' own stream, so nothing waits on the host.
class NcclTeam final : public Team {
 public:
  NcclTeam(MPI_Comm world, const Team& hosts) : rank_(hosts.rank()), size_(hosts.size()) {
    ncclUniqueId id{};
    if (rank_ == 0) check_nccl(ncclGetUniqueId(&id), "make an id");
    check_mpi(MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, world), "pass on NCCL's id");
    check_nccl(ncclCommInitRank(&communicator_, size_, id, rank_), "start");
  }
  NcclTeam(const NcclTeam&) = delete;
  NcclTeam& operator=(const NcclTeam&) = delete;
  ~NcclTeam() override { (std::uncaught_exceptions() > 0 ? ncclCommAbort : ncclCommDestroy)(communicator_); }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void sum(const Tensor& x) override {
    check_nccl(ncclAllReduce(x.data(), x.data(), x.count(), type_of(x), ncclSum, communicator_, stream_of(x)), "sum");
  }

  void gather(const Tensor& all, const Tensor& own) override {
    check_nccl(ncclAllGather(own.data(), all.data(), own.count(), type_of(own), communicator_, stream_of(own)),
               "gather");
  }

 private:
  static ncclDataType_t type_of(const Tensor& x) { return x.dtype() == DType::kFloat32 ? ncclFloat32 : ncclFloat64; }
  static cudaStream_t stream_of(const Tensor& x) { return static_cast<cudaStream_t>(x.device()->stream()); }

  int rank_;
  int size_;
  ncclComm_t communicator_ = nullptr;
};
#endif

// Returns whether this process has the GPU to itself.
bool take_gpu([[maybe_unused]] int local_rank, [[maybe_unused]] int local_size) {
#ifdef FUSDE_HAS_CUDA
  if (int count = 0; cudaGetDeviceCount(&count) == cudaSuccess && count > 0) {
    const cudaError_t status = cudaSetDevice(local_rank % count);
    require<DeviceError>(status == cudaSuccess, "CUDA could not choose a GPU: ", cudaGetErrorString(status));
    return local_size <= count;
  }
#endif
  return false;
}

}  // namespace

TeamPtr link_gpus(MPI_Comm world, [[maybe_unused]] const Team& hosts) {
  MPI_Comm machine = MPI_COMM_NULL;
  int local_rank = 0;
  int local_size = 0;
  check_mpi(MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine),
            "find this machine's processes");
  check_mpi(MPI_Comm_rank(machine, &local_rank), "give the rank");
  check_mpi(MPI_Comm_size(machine, &local_size), "count the processes");
  check_mpi(MPI_Comm_free(&machine), "free a communicator");
  int all_have_one = take_gpu(local_rank, local_size) ? 1 : 0;
  check_mpi(MPI_Allreduce(MPI_IN_PLACE, &all_have_one, 1, MPI_INT, MPI_MIN, world), "agree on the GPUs");
#ifdef FUSDE_HAS_NCCL
  if (all_have_one != 0) return std::make_shared<NcclTeam>(world, hosts);
#endif
  return nullptr;
}

}  // namespace fusde

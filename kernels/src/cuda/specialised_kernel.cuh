#pragma once

#include <future>
#include <mutex>
#include <string>

#include "cuda/cuda_backend.cuh"
#include "warp/listing.hpp"

namespace fusde::FUSDE_CUDA_NAMESPACE {

/// The interpreter compiled for one listing, which gives the same bits several times faster. Threads may share one.
class SpecialisedKernel {
 public:
  explicit SpecialisedKernel(int architecture) : architecture_(architecture) {}

  /// Null while the listing is to be interpreted. `instructions` is how many this launch would interpret in turn.
  void* get(const CudaBackend& backend, const WarpListing& listing, const WarpLayout& layout, Index instructions) {
    // Interpreting this many takes about 10 ms.
    constexpr Index kWorthwhileInstructions = 100'000;
    // Longer listings take minutes to compile.
    constexpr std::size_t kLongestListing = 4000;
    const Specialise policy = backend.options().specialise;
    if (policy == Specialise::kNever || listing.instructions.size() > kLongestListing) return nullptr;
    const std::lock_guard lock(mutex_);
    if (settled_) return kernel_;
    // A recording keeps whichever kernel it is given.
    const bool waits = policy == Specialise::kAtOnce || backend.records();
    if (!image_.valid() && (waits || interpreted_ >= kWorthwhileInstructions))
      image_ = compile_kernel(specialised_source(listing, layout), architecture_);
    interpreted_ += instructions;
    if (!image_.valid() || backend.is_captured() ||
        (!waits && image_.wait_for(std::chrono::seconds(0)) != std::future_status::ready))
      return nullptr;
    try {
      kernel_ = load_kernel(image_.get(), "fusde_scan");
    } catch (const DeviceError&) {
      if (policy == Specialise::kAtOnce) throw;
    }
    settled_ = true;
    return kernel_;
  }

 private:
  int architecture_;
  std::mutex mutex_;
  Index interpreted_ = 0;
  std::shared_future<std::string> image_;
  bool settled_ = false;
  void* kernel_ = nullptr;
};

}  // namespace fusde::FUSDE_CUDA_NAMESPACE

// The host's side of a scan: it uploads the listing, packs the weights, sizes the launch and collects the gradients.
#include <algorithm>
#include <utility>

#include "cuda/cuda_backend.cuh"
#include "cuda/interpreter.cuh"
#include "cuda/noise.cuh"
#include "cuda/specialised_kernel.cuh"
#include "cuda/upload.cuh"
#include "program/listing.hpp"
#include "warp/listing.hpp"

namespace fusde::FUSDE_CUDA_NAMESPACE {
namespace {

static_assert(sizeof(ScanArguments) <= 4096, "kernel arguments are limited to 4 KiB");

// Names the enclosed work in a profiler's timeline.
struct ProfilerRange {
  explicit ProfilerRange(const char* name) { nvtxRangePushA(name); }
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange() { nvtxRangePop(); }
};

template <bool kSpills>
__global__ void __launch_bounds__(kMaxWarps* kWarpSize, 1)
    scan_kernel(const __grid_constant__ ScanArguments arguments) {
  ScanBlock<StoredCode<kSpills>>(arguments).run();
}

// A warp for each fragment, and a row of blocks for each panel.
__global__ void pack_kernel(const __grid_constant__ ScanArguments arguments, const Panel* panels) {
  const Panel panel = panels[blockIdx.y];
  const int* rows = arguments.tables + panel.lists;
  const int* columns = rows + panel.rows;
  const int depth = ceil_div(panel.columns, kTile);
  for (auto fragment = static_cast<int>(first_item() / kWarpSize); fragment < 2 * ceil_div(panel.rows, kTile) * depth;
       fragment += item_stride() / kWarpSize) {
    const int row = fragment / depth * kWarpRows + lane_group();
    Quad weights{};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int column = fragment % depth * kTile + i / 2 * 8 + 2 * lane_in_group() + i % 2;
      if (row < panel.rows && column < panel.columns)
        weights.at[i] = arguments.port(panel.port).data[rows[row] + columns[column]];
    }
    const auto [high, low] = split(weights);
    arguments.weights[(panel.at + fragment) * kWarpSize + lane()] = {high.x, high.y, low.x, low.y};
  }
}

__device__ float total_of_blocks(const ScanArguments& arguments, int blocks, Index at) {
  double total = 0;
#pragma unroll 16
  for (int block = 0; block < blocks; ++block) total += arguments.sums[block * arguments.sum_floats + at];
  return static_cast<float>(total);
}

// A thread for each sum, and a row of blocks for each panel.
__global__ void collect_kernel(const __grid_constant__ ScanArguments arguments, const Panel* panels, int blocks) {
  const Panel panel = panels[blockIdx.y];
  const int* rows = arguments.tables + panel.lists;
  const int* columns = rows + panel.rows;
  const int lines = panel.columns + (panel.bias_port != kAbsent ? 1 : 0);
  const int groups = ceil_div(panel.rows, kWarpRows);
  for (auto i = static_cast<int>(first_item()); i < ceil_div(lines, kTile) * groups * kFragmentFloats;
       i += item_stride()) {
    const int row = i / kFragmentFloats % groups * kWarpRows + i / 4 % 4 * 2 + i % 2;
    const int line = i / kFragmentFloats / groups * kTile + i / 16 % 8 + i / 2 % 2 * 8;
    if (row >= panel.rows || line >= lines) continue;
    add_to_memory(line < panel.columns ? arguments.port(panel.port).data + rows[row] + columns[line]
                                       : arguments.port(panel.bias_port).data + columns[panel.columns + row],
                  total_of_blocks(arguments, blocks, Index{panel.at} * kFragmentFloats + i));
  }
}

__global__ void collect_shared_kernel(const __grid_constant__ ScanArguments arguments, int port, Index count,
                                      int blocks) {
  const PortView& gradient = arguments.port(port);
  for (Index i = first_item(); i < count; i += item_stride())
    gradient.data[i] += total_of_blocks(arguments, blocks, gradient.path_stride + i);
}

// What is kept of a scan, for one kind of device.
struct Compiled {
  WarpListing listing;
  WarpLayout stored;
  WarpLayout special;
  mutable SpecialisedKernel kernel;
};

const Compiled& compiled_for(const CudaBackend& backend, const Scan& scan) {
  const GpuOptions& options = backend.options();
  const cudaDeviceProp& properties = backend.properties();
  const std::size_t shared_bytes = properties.sharedMemPerBlockOptin;
  const bool coarse =
      options.coarse_sampling && scan.program().samples && scan.program().ports.back().role != Port::Role::kCheckpoints;
  const Ids variant{options.most_warps, options.share_weights, coarse, static_cast<int>(shared_bytes),
                    10 * properties.major + properties.minor};
  return scan.compiled<Compiled>(variant, [&] {
    WarpListing listing = compile_for_warps(scan.program(), options.most_warps);
    const auto layout = [&](bool special) {
      return listing.layout(shared_bytes, special, options.share_weights, coarse);
    };
    const std::array layouts{layout(false), layout(true)};
    return Compiled{std::move(listing), layouts[0], layouts[1], SpecialisedKernel(variant.back())};
  });
}

class ScanLauncher {
 public:
  ScanLauncher(CudaBackend& backend, const Scan& scan, const Itinerary& itinerary, std::span<const Tensor> tensors)
      : backend_(backend), compiled_(compiled_for(backend, scan)), listing_(compiled_.listing), tensors_(tensors) {
    const ScanProgram& program = scan.program();
    Index sum_floats = Index{listing_.gradient_fragments} * kFragmentFloats;
    const std::vector<PortView> views =
        port_views(program, listing_.shared_gradients, itinerary.batch, tensors, sum_floats);
    const std::size_t listed = std::min<std::size_t>(views.size(), kListedPorts);
    std::copy_n(views.begin(), listed, arguments_.ports);
    arguments_.batch = itinerary.batch;
    arguments_.checkpoint_size = program.ports.back().role == Port::Role::kCheckpoints ? tensors.back().shape()[1] : 0;
    arguments_.sum_floats = ceil_div<Index>(sum_floats, 4) * 4;
    arguments_.biases = listing_.biases;
    arguments_.phases = static_cast<int>(program.phases.size());
    arguments_.iteration_count = static_cast<int>(itinerary.iterations.size() / (1 + program.columns));
    arguments_.columns = program.columns;
    arguments_.backwards = program.backwards ? 1 : 0;
    choose_kernel(itinerary, program.columns);

    Upload upload;
    if (!special_) {
      upload.add(arguments_.instructions, listing_.instructions);
      upload.add(arguments_.stretches, listing_.stretches);
    }
    upload.add(arguments_.tables, listing_.tables);
    upload.add(weight_panels_, listing_.weights);
    upload.add(gradient_panels_, listing_.gradients);
    upload.add(arguments_.more_ports, std::span(views).subspan(listed));
    upload.add(arguments_.iterations, itinerary.iterations);
    for (int i = 0; i < 2; ++i)
      add_noise(upload, arguments_.noise[i], itinerary.noise[i], itinerary.first_path, backend.path_offset());
    uploaded_ = upload.send(backend);
  }

  void run() {
    const Buffer weights(backend_, sizeof(float) * kFragmentFloats * listing_.weight_fragments);
    arguments_.weights = weights.as<uint4>();
    over_panels(pack_kernel, listing_.weights, weight_panels_, 4);

    const WarpLayout& layout = arguments_.layout;
    const std::size_t shared_bytes = sizeof(float) * (layout.shared_floats + layout.shared_fragments * kFragmentFloats);
    const int threads = kWarpSize * layout.warps;
    const Index blocks = std::min(ceil_div<Index>(arguments_.batch, kTile), most_blocks(threads, shared_bytes));
    const Buffer spilled(backend_, sizeof(float) * blocks * layout.spilled_floats);
    const Tensor sums = arguments_.sum_floats == 0 ? Tensor()
                                                   : filled(*std::ranges::find_if(tensors_, &Tensor::defined),
                                                            {blocks, arguments_.sum_floats}, 0);
    arguments_.spilled = spilled.as<float>();
    arguments_.sums = sums.data<float>();
    backend_.launch(kernel_, dim3(blocks), threads, shared_bytes, arguments_);
    collect_gradients(static_cast<int>(blocks));
  }

 private:
  void choose_kernel(const Itinerary& itinerary, int columns) {
    Index instructions = 0;
    for (std::size_t at = 0; at < itinerary.iterations.size(); at += 1 + columns)
      instructions += listing_.stretches[itinerary.iterations[at] + 1] - listing_.stretches[itinerary.iterations[at]];
    const Index waves = ceil_div<Index>(itinerary.batch, Index{kTile} * backend_.properties().multiProcessorCount);
    void* special = compiled_.kernel.get(backend_, listing_, compiled_.special, instructions * waves);
    special_ = special != nullptr;
    arguments_.layout = special_ ? compiled_.special : compiled_.stored;
    kernel_ = special_                               ? reinterpret_cast<Kernel>(special)
              : arguments_.layout.spilled_floats > 0 ? scan_kernel<true>
                                                     : scan_kernel<false>;
  }

  // With a thread for about `numbers` of the largest panel's numbers.
  template <class Function, class... More>
  void over_panels(Function* kernel, std::span<const Panel> panels, const Panel* uploaded, int numbers, More... more) {
    constexpr Index kThreads = 128;
    constexpr std::size_t kMostGridRows = 65535;
    Index largest = 1;
    for (const Panel& panel : panels)
      largest = std::max(largest, Index{panel.rows + kTile} * (panel.columns + kTile) / numbers);
    for (std::size_t first = 0; first < panels.size(); first += kMostGridRows) {
      const dim3 grid(backend_.grid_of(ceil_div(largest, kThreads)).x, std::min(kMostGridRows, panels.size() - first));
      backend_.launch(kernel, grid, kThreads, 0, arguments_, uploaded + first, more...);
    }
  }

  Index most_blocks(int threads, std::size_t shared_bytes) const {
    const cudaDeviceProp& properties = backend_.properties();
    // Always the device's limit: the attribute belongs to the kernel, which other threads may be launching too.
    check(cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(properties.sharedMemPerBlockOptin)),
          "raise a kernel's shared memory");
    // The blocks decide the order of a gradient's sums, so then their number must not depend on which kernel runs.
    if (arguments_.sum_floats > 0) {
      constexpr Index kCachedSumFloats = Index{1} << 15;
      constexpr Index kMostSumFloats = Index{1} << 26;
      const Index each = std::clamp<Index>(kCachedSumFloats / arguments_.sum_floats, 1, 8);
      return std::clamp<Index>(kMostSumFloats / arguments_.sum_floats, 1, each * properties.multiProcessorCount);
    }
    int resident = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel_, threads, shared_bytes),
          "compute a kernel's occupancy");
    return Index{resident} * properties.multiProcessorCount;
  }

  void collect_gradients(int blocks) {
    int first = 0;
    for (const int end : listing_.rounds) {
      over_panels(collect_kernel, std::span(listing_.gradients).subspan(first, end - first), gradient_panels_ + first,
                  1, blocks);
      first = end;
    }
    for (const int port : listing_.shared_gradients)
      backend_.launch_over(tensors_[port].count(), collect_shared_kernel, arguments_, port, tensors_[port].count(),
                           blocks);
  }

  using Kernel = void (*)(ScanArguments);

  CudaBackend& backend_;
  const Compiled& compiled_;
  const WarpListing& listing_;
  std::span<const Tensor> tensors_;
  Kernel kernel_ = nullptr;
  bool special_ = false;
  Buffer uploaded_;
  const Panel* weight_panels_ = nullptr;
  const Panel* gradient_panels_ = nullptr;
  ScanArguments arguments_{};
};

}  // namespace

void CudaBackend::scan(const Scan& scan, const Itinerary& itinerary, std::span<const Tensor> tensors) {
  const ProfilerRange range(scan.program().backwards ? "fusde backward" : "fusde forward");
  ScanLauncher(*this, scan, itinerary, tensors).run();
}

}  // namespace fusde::FUSDE_CUDA_NAMESPACE

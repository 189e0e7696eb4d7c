// The host's side of a scan: it uploads the listing, packs the weights, sizes the launch and collects the gradients.
#include <algorithm>
#include <utility>

#include "cuda/cuda_backend.cuh"
#include "cuda/interpreter.cuh"
#include "cuda/noise.cuh"
#include "program/listing.hpp"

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

// A warp for each tile, and a row of blocks for each matrix.
__global__ void pack_kernel(const __grid_constant__ ScanArguments arguments) {
  const MatrixPlace place = arguments.weight_places[blockIdx.y];
  const int* rows = arguments.tables + place.lists;
  const int* columns = rows + place.rows;
  const int depth = ceil_div(place.columns, kTile);
  const int tiles = ceil_div(place.rows, kTile) * depth;
  const float* weights = arguments.port(place.port).data;
  for (auto tile = static_cast<int>(first_item() / kWarpSize); tile < tiles; tile += item_stride() / kWarpSize) {
    store_split(arguments.weights[place.slot + tile], as_right(split([&](int row, int column) {
                  row += tile / depth * kTile;
                  column += tile % depth * kTile;
                  return row < place.rows && column < place.columns ? weights[rows[row] + columns[column]] : 0.0F;
                })));
  }
  auto* biases = reinterpret_cast<float*>(arguments.weights + place.slot + tiles);
  for (Index row = first_item(); place.bias_port != kAbsent && row < place.rows; row += item_stride())
    biases[row] = arguments.port(place.bias_port).data[columns[place.columns + row]];
}

// Several matrices may share weights, so one block takes them in order.
__global__ void unpack_kernel(const __grid_constant__ ScanArguments arguments, const float* totals, int matrices) {
  for (int index = 0; index < matrices; ++index) {
    const MatrixPlace place = arguments.gradient_places[index];
    const int* rows = arguments.tables + place.lists;
    const int* columns = rows + place.rows;
    const int lines = ceil_div(place.columns + 1, kTile);
    for (auto i = static_cast<int>(threadIdx.x); i < ceil_div(place.rows, kTile) * lines * kSlotFloats;
         i += blockDim.x) {
      const int element = i % kSlotFloats / kWarpSize;
      const int row = i / kSlotFloats / lines * kTile + row_of(element);
      const int line = i / kSlotFloats % lines * kTile + column_of(element);
      const float total = totals[place.slot * kSlotFloats + i];
      if (row < place.rows && line < place.columns)
        atomicAdd(arguments.port(place.port).data + rows[row] + columns[line], total);
      if (row < place.rows && line == place.columns && place.bias_port != kAbsent)
        atomicAdd(arguments.port(place.bias_port).data + columns[place.columns + row], total);
    }
    __syncthreads();
  }
}

class ScanLauncher {
 public:
  ScanLauncher(CudaBackend& backend, const Scan& scan, const Itinerary& itinerary, std::span<const Tensor> tensors)
      : backend_(backend),
        listing_(scan.listing({kTile, kRowPitch})),
        tensors_(tensors),
        like_(*std::find_if(tensors.begin(), tensors.end(), [](const Tensor& tensor) { return tensor.defined(); })) {
    const ScanProgram& program = scan.program();
    const bool has_checkpoints = program.ports.back().role == Port::Role::kCheckpoints;
    upload_listing();
    Index sum_floats = Index{gradient_slots_} * kSlotFloats;
    views_ = port_views(program, listing_, itinerary.batch, tensors, sum_floats);
    const std::size_t listed = std::min<std::size_t>(views_.size(), kListedPorts);
    std::copy_n(views_.begin(), listed, arguments_.ports);
    arguments_.more_ports = uploaded<PortView>(std::span(views_).subspan(listed));
    arguments_.iterations = uploaded<int>(itinerary.iterations);
    arguments_.batch = itinerary.batch;
    arguments_.checkpoint_size = has_checkpoints ? tensors.back().shape()[1] : 0;
    arguments_.sum_floats = sum_floats;
    arguments_.phases = static_cast<int>(program.phases.size());
    arguments_.iteration_count = static_cast<int>(itinerary.iterations.size() / (1 + program.columns));
    arguments_.columns = program.columns;
    arguments_.backwards = program.backwards;
    arguments_.coarse = backend.options().coarse_sampling && program.samples && !has_checkpoints;
    for (int i = 0; i < 2; ++i) {
      if (itinerary.noise[i].steps() > 0) noise_[i] = UploadedNoise(backend, itinerary.noise[i]);
      arguments_.noise[i] = noise_[i].source(itinerary.first_path, backend.path_offset());
    }
  }

  void run() {
    const Buffer weights(backend_, sizeof(Slot) * weight_slots_);
    arguments_.weights = weights.as<Slot>();
    constexpr int kPackingBlocks = 8;
    if (!listing_.weights.empty())
      backend_.launch(pack_kernel, dim3(kPackingBlocks, listing_.weights.size()), kMaxWarps * kWarpSize, 0, arguments_);

    const std::size_t shared_bytes = divide_shared_memory();
    const auto kernel = arguments_.spilled_floats > 0 ? scan_kernel<StoredCode, true> : scan_kernel<StoredCode, false>;
    const int threads = kWarpSize * warps();
    const Index blocks =
        std::min<Index>(ceil_div<Index>(arguments_.batch, kTile), resident_blocks(kernel, threads, shared_bytes));
    const Buffer spilled(backend_, sizeof(float) * blocks * arguments_.spilled_floats);
    const Tensor sums = arguments_.sum_floats > 0 ? filled(like_, {blocks, arguments_.sum_floats}, 0) : Tensor();
    arguments_.spilled = spilled.as<float>();
    arguments_.sums = sums.data<float>();
    backend_.launch(kernel, dim3(blocks), threads, shared_bytes, arguments_);
    if (sums.defined()) collect_gradients(sums);
  }

 private:
  template <class T>
  const T* uploaded(std::span<const T> items) {
    return items.empty() ? nullptr : uploads_.emplace_back(Buffer::copy_of(backend_, items)).template as<T>();
  }

  // All in one upload.
  void upload_listing() {
    std::vector<int> tables = listing_.addresses;
    std::vector<MatrixPlace> places;
    const auto place = [&](const Matrix& matrix, int& slots, bool is_gradient) {
      const auto rows = static_cast<int>(matrix.rows.size());
      const auto columns = static_cast<int>(matrix.columns.size());
      places.push_back({slots, rows, columns, matrix.port, matrix.bias_port, static_cast<int>(tables.size())});
      slots += ceil_div(rows, kTile) * ceil_div(columns + (is_gradient ? 1 : 0), kTile) +
               (is_gradient ? 0 : ceil_div(rows, kSlotFloats));
      for (const Ids* list : {&matrix.rows, &matrix.columns, &matrix.biases})
        tables.insert(tables.end(), list->begin(), list->end());
    };
    for (const Matrix& matrix : listing_.weights) place(matrix, weight_slots_, false);
    for (const Matrix& matrix : listing_.gradients) place(matrix, gradient_slots_, true);

    std::vector<std::byte> bytes;
    const auto append = [&](const auto& items) {
      const std::size_t offset = bytes.size();
      const auto more = std::as_bytes(std::span(items));
      bytes.insert(bytes.end(), more.begin(), more.end());
      return offset;
    };
    const std::array offsets{append(listing_.instructions), append(listing_.stretches), append(places), append(tables)};
    const std::byte* all = uploaded<std::byte>(bytes);
    arguments_.instructions = reinterpret_cast<const Instruction*>(all + offsets[0]);
    arguments_.stretches = reinterpret_cast<const Stretch*>(all + offsets[1]);
    arguments_.weight_places = reinterpret_cast<const MatrixPlace*>(all + offsets[2]);
    arguments_.gradient_places = arguments_.weight_places + listing_.weights.size();
    arguments_.tables = reinterpret_cast<const int*>(all + offsets[3]);
  }

  // Enough for a tile of the widest layer each, or for 8 rows of the widest other op.
  int warps() const {
    int wanted = 1;
    for (const Instruction& op : listing_.instructions)
      wanted = std::max(wanted, ceil_div(op.size, op.opcode == Opcode::kDense ? kTile : kWarpSize / 4));
    return std::min({wanted, backend_.options().most_warps, int{kMaxWarps}});
  }

  std::size_t divide_shared_memory() {
    const auto limit = static_cast<int>(backend_.properties().sharedMemPerBlockOptin / sizeof(float));
    const int floats = ceil_div(listing_.floats, kRowPitch) * kRowPitch;
    int used = arguments_.shared_floats = std::min(floats, limit / kRowPitch * kRowPitch);
    arguments_.spilled_floats = floats - used;
    if (gradient_slots_ <= (limit - used) / kSlotFloats) arguments_.shared_sum_floats = gradient_slots_ * kSlotFloats;
    used += arguments_.shared_sum_floats;
    if (backend_.options().share_weights)
      arguments_.shared_weight_slots = std::min(weight_slots_, (limit - used) / kSlotFloats);
    return sizeof(float) * used + sizeof(Slot) * arguments_.shared_weight_slots;
  }

  Index resident_blocks(void (*kernel)(ScanArguments), int threads, std::size_t shared_bytes) const {
    const cudaDeviceProp& properties = backend_.properties();
    // Always the device's limit: the attribute belongs to the kernel, which other threads may be launching too.
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(properties.sharedMemPerBlockOptin)),
          "raise a kernel's shared memory");
    int resident = 0;
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, kernel, threads, shared_bytes),
          "compute a kernel's occupancy");
    constexpr Index kMostSumFloats = Index{1} << 26;
    return std::min<Index>(Index{resident} * properties.multiProcessorCount,
                           std::max<Index>(1, kMostSumFloats / std::max<Index>(1, arguments_.sum_floats)));
  }

  void collect_gradients(const Tensor& sums) {
    constexpr int kThreads = 1024;
    const Tensor totals = like_.empty_like({arguments_.sum_floats});
    backend_.sum({1, sums.shape()[0], totals.count()}, totals, sums);
    if (!listing_.gradients.empty()) {
      backend_.launch(unpack_kernel, dim3(1), std::min(kThreads, gradient_slots_ * kWarpSize), 0, arguments_,
                      totals.data<const float>(), static_cast<int>(listing_.gradients.size()));
    }
    for (const int port : listing_.shared_gradients) {
      const Tensor& gradient = tensors_[port];
      backend_.map({MapOp::kCombine, 1, 1}, gradient, gradient,
                   totals.view(gradient.shape(), views_[port].path_stride));
    }
  }

  CudaBackend& backend_;
  const Listing& listing_;
  std::span<const Tensor> tensors_;
  const Tensor& like_;
  std::vector<PortView> views_;
  std::vector<Buffer> uploads_;
  std::array<UploadedNoise, 2> noise_;
  int weight_slots_ = 0;
  int gradient_slots_ = 0;
  ScanArguments arguments_{};
};

}  // namespace

void CudaBackend::scan(const Scan& scan, const Itinerary& itinerary, std::span<const Tensor> tensors) {
  const ProfilerRange range(scan.program().backwards ? "fusde backward" : "fusde forward");
  ScanLauncher(*this, scan, itinerary, tensors).run();
}

}  // namespace fusde::FUSDE_CUDA_NAMESPACE

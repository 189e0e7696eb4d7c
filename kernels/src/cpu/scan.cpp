// Cuts a scan into tiles, and runs them on the device's threads or on the caller's.
#include <algorithm>
#include <utility>

#include <fusde/kernels/portable.hpp>

#include "cpu/aligned.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/interpreter.hpp"
#include "cpu/map.hpp"

namespace fusde {
namespace cpu {
namespace {

// Up to this many paths are quicker one at a time than in a tile.
constexpr Index kMostLonePaths = 6;
constexpr int kLoneTile = 1;
constexpr int kUsualTile = 32;

// Each share of the tiles sums its own gradients. Their number follows from the sizes, never from the threads.
constexpr Index kMostShares = 64;
constexpr Index kMostSumFloats = Index{1} << 26;

const Listing& listing_of(const Scan& scan, int paths) {
  return scan.compiled<Listing>({paths}, [&] { return compile(scan.program(), paths); });
}

// Wider tiles use each instruction and each weight more often. Narrower ones stay in a nearer cache, and give a small
// batch to more threads.
const Listing& listing_for(const Scan& scan, Index batch) {
  constexpr Index kSmallFloats = Index{4} << 10;
  constexpr Index kManyWeights = Index{256} << 10;
  if (batch <= kMostLonePaths) return listing_of(scan, kLoneTile);
  if (batch < 64) return listing_of(scan, 16);
  const Listing& usual = listing_of(scan, kUsualTile);
  const bool widen = batch >= 256 && (usual.floats <= kSmallFloats || Packing(usual.weights).floats >= kManyWeights);
  return widen ? listing_of(scan, kMostTilePaths) : usual;
}

// A lone path's noise is drawn beforehand, with its steps along the lanes.
std::vector<Tensor> with_noise_drawn(CpuBackend& backend, const ScanProgram& program, const Itinerary& itinerary,
                                     std::span<const Tensor> given) {
  std::vector<Tensor> tensors(given.begin(), given.end());
  const Tensor& like = *std::ranges::find_if(given, &Tensor::defined);
  std::array<Tensor, 2> drawn;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Port& port = program.ports[i];
    if (port.role != Port::Role::kIncrements && port.role != Port::Role::kAreas) continue;
    const int which = port.role == Port::Role::kAreas ? 1 : 0;
    if (!drawn.at(which).defined()) {
      const NoisePlan& plan = itinerary.noise.at(which);
      drawn.at(which) = like.empty_like({itinerary.batch, plan.steps(), port.size});
      backend.draw(plan, itinerary.first_path, drawn.at(which));
    }
    tensors[i] = drawn.at(which);
  }
  return tensors;
}

}  // namespace

void CpuBackend::scan(const Scan& scan, const Itinerary& itinerary, std::span<const Tensor> tensors) {
  const ScanProgram& program = scan.program();
  const Listing& listing = listing_for(scan, itinerary.batch);
  std::vector<Tensor> all;
  if (listing.paths == kLoneTile) tensors = all = with_noise_drawn(*this, program, itinerary, tensors);

  const Packing weights(listing.weights);
  const Packing gradients(listing.gradients, listing.paths);
  Index sum_floats = gradients.floats;
  const std::vector<PortView> ports =
      port_views(program, listing.shared_gradients, itinerary.batch, tensors, sum_floats);
  sum_floats = ceil_div<Index>(sum_floats, kChunk) * kChunk;
  const Index width = listing.paths;
  const Index tiles = ceil_div(itinerary.batch, width);
  const Index shares =
      sum_floats == 0 ? tiles : std::min({tiles, kMostShares, std::max<Index>(2, kMostSumFloats / sum_floats)});
  const Buffer block(*this, (weights.floats + shares * sum_floats) * sizeof(float));
  float* sums = block.as<float>() + weights.floats;
  pack_weights(listing.weights, weights, ports, block.as<float>());

  const Tile common{&listing,
                    itinerary.iterations,
                    program.columns,
                    program.backwards,
                    block.as<float>(),
                    weights.places.data(),
                    gradients.places.data(),
                    ports,
                    &itinerary.noise,
                    itinerary.first_path,
                    program.ports.back().role == Port::Role::kCheckpoints ? tensors.back().shape()[1] : 0};
  const auto run_share = [&](Index share) {
    const Buffer memory(*this, listing.floats * sizeof(float));
    Tile tile = common;
    tile.memory = memory.as<float>();
    tile.sums = sums + share * sum_floats;
    std::fill_n(tile.sums, sum_floats, 0.0F);
    // What a lone path's unused lanes hold decides how fast some ops are.
    if (width == 1) std::fill_n(tile.memory, listing.floats, 1.0F);
    for (Index index = tiles * share / shares; index < tiles * (share + 1) / shares; ++index) {
      tile.first = index * width;
      tile.paths = static_cast<int>(std::min(width, itinerary.batch - tile.first));
      run_tile(tile);
    }
  };
  threads_.parallel_for(shares, std::cref(run_share));
  if (sum_floats == 0) return;

  for_ranges(sum_floats, shares, [&](Index first, Index end) {
    for (Index share = 1; share < shares; ++share)
      map_range({MapOp::kCombine, 1, 1}, end - first, sums + first, sums + first, sums + share * sum_floats + first);
  });
  unpack_gradients(listing, gradients, sums, ports);
  for (const int port : listing.shared_gradients) {
    const auto [total, offset, row_stride] = ports[port];
    map_range({MapOp::kCombine, 1, 1}, tensors[port].count(), total, total, sums + offset);
  }
}

}  // namespace cpu

struct HostScan::Parts {
  struct Prepared {
    explicit Prepared(const Listing& listing)
        : listing(listing),
          packing(listing.weights),
          weights(cpu::aligned_zeros<float>(packing.floats)),
          memory(cpu::aligned_zeros<float>(listing.floats)) {}

    const Listing& listing;
    cpu::Packing packing;
    cpu::Aligned<float> weights;
    cpu::Aligned<float> memory;
  };

  explicit Parts(std::shared_ptr<const Scan> given)
      : scan(std::move(given)),
        tiles{Prepared(cpu::listing_of(*scan, cpu::kLoneTile)), Prepared(cpu::listing_of(*scan, cpu::kUsualTile))},
        views(scan->ports()) {}

  std::shared_ptr<const Scan> scan;
  std::array<Prepared, 2> tiles;
  std::vector<PortView> views;
};

HostScan::HostScan(std::shared_ptr<const Scan> scan, std::span<const Tensor> weights)
    : parts_(std::make_unique<Parts>(std::move(scan))) {
  std::vector<std::vector<float>> copies;
  for (const Tensor& tensor : weights) {
    copies.push_back(tensor.defined() ? tensor.values<float>() : std::vector<float>());
    parts_->views.at(copies.size() - 1).data = copies.back().data();
  }
  for (const Parts::Prepared& tile : parts_->tiles)
    pack_weights(tile.listing.weights, tile.packing, parts_->views, tile.weights.get());
}

HostScan::HostScan(HostScan&& other) noexcept = default;
HostScan& HostScan::operator=(HostScan&& other) noexcept = default;
HostScan::~HostScan() = default;

void HostScan::run(Index paths, std::span<const int> iterations, std::span<const Binding> ports) {
  const ScanProgram& program = parts_->scan->program();
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const Index size = program.ports[i].size;
    parts_->views[i] = {const_cast<float*>(ports[i].data), ports[i].rows * size, size};
  }
  for (Index first = 0; first < paths;) {
    const Parts::Prepared& prepared = parts_->tiles[paths - first > 2 * cpu::kMostLonePaths ? 1 : 0];
    const auto count = static_cast<int>(std::min<Index>(prepared.listing.paths, paths - first));
    cpu::run_tile({.listing = &prepared.listing,
                   .iterations = iterations,
                   .columns = program.columns,
                   .weights = prepared.weights.get(),
                   .weight_places = prepared.packing.places.data(),
                   .ports = parts_->views,
                   .first = first,
                   .paths = count,
                   .memory = prepared.memory.get()});
    first += count;
  }
}

void draw_on_host(std::span<const NoiseTerm> steps, std::uint64_t first_path, Index paths, Index channels, float* out) {
  cpu::draw_increments({steps.data(), nullptr, std::ssize(steps)}, first_path, paths, channels, out);
}

}  // namespace fusde

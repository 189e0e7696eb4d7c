#include <numeric>
#include <vector>

#include <block_reduce.cuh>

#include "cuda/cuda_backend.cuh"
#include "cuda/noise.cuh"
#include "shared/descent_rule.hpp"
#include "shared/draws.hpp"
#include "shared/map_element.hpp"
#include "shared/polyline_job.hpp"

namespace fusde::FUSDE_CUDA_NAMESPACE {
namespace {

constexpr int kSumThreads = 128;
using BlockSum = cub::BlockReduce<double, kSumThreads>;

struct Position {
  Index outer;
  Index middle;
  Index inner;
};

__device__ Position locate(Extents extents, Index item) {
  return {item / extents.inner / extents.middle, item / extents.inner % extents.middle, item % extents.inner};
}

__device__ Index address(Strides strides, Position at) {
  return strides.offset + at.outer * strides.outer + at.middle * strides.middle + at.inner;
}

template <class T>
__global__ void map_kernel(Map map, Index count, T* out, const T* a, const T* b) {
  for (Index i = first_item(); i < count; i += item_stride()) {
    out[i] = map_element<T>(map.op, a != nullptr ? a[i] : 0, b != nullptr ? b[i] : 0, 0, static_cast<T>(map.alpha),
                            static_cast<T>(map.beta));
  }
}

template <class T>
__global__ void copy_kernel(Extents extents, T* out, Strides to, const T* in, Strides from) {
  for (Index i = first_item(); i < extents.count(); i += item_stride()) {
    const Position at = locate(extents, i);
    out[address(to, at)] = in[address(from, at)];
  }
}

// A thread for each result.
template <class T>
__global__ void short_sum_kernel(Extents extents, T* out, const T* in) {
  for (Index i = first_item(); i < extents.outer * extents.inner; i += item_stride()) {
    const T* column = in + i / extents.inner * extents.middle * extents.inner + i % extents.inner;
    double sum = 0;
    for (Index m = 0; m < extents.middle; ++m) sum += column[m * extents.inner];
    out[i] = static_cast<T>(sum);
  }
}

// A block for each of `parts` stretches of each result: `out` is [outer, parts, inner].
template <class T>
__global__ void long_sum_kernel(Extents extents, Index parts, T* out, const T* in) {
  auto& storage = *reinterpret_cast<BlockSum::TempStorage*>(dynamic_shared());
  const Extents results{extents.outer, parts, extents.inner};
  for (Index i = blockIdx.x; i < results.count(); i += gridDim.x) {
    const Position at = locate(results, i);
    const T* column = in + at.outer * extents.middle * extents.inner + at.inner;
    const Index end = extents.middle * (at.middle + 1) / parts;
    double sum = 0;
    for (Index m = extents.middle * at.middle / parts + threadIdx.x; m < end; m += kSumThreads) {
      sum += column[m * extents.inner];
    }
    sum = BlockSum(storage).Sum(sum);
    if (threadIdx.x == 0) out[i] = static_cast<T>(sum);
    __syncthreads();  // before CUB's storage is reused
  }
}

template <class T>
__global__ void take_kernel(Extents extents, const Index* indices, Index count, T* out, const T* in) {
  const Extents taken{extents.outer, count, extents.inner};
  for (Index i = first_item(); i < taken.count(); i += item_stride()) {
    const Position at = locate(taken, i);
    out[i] = in[(at.outer * extents.middle + indices[at.middle]) * extents.inner + at.inner];
  }
}

// Position m of `out` gathers sources[first_source[m]] onwards, so repeated indices add up in a fixed order.
template <class T>
__global__ void scatter_add_kernel(Extents extents, const Index* first_source, const Index* sources, T* out,
                                   const T* in) {
  const Index count = first_source[extents.middle];
  for (Index i = first_item(); i < extents.count(); i += item_stride()) {
    const Position at = locate(extents, i);
    for (Index k = first_source[at.middle]; k < first_source[at.middle + 1]; ++k) {
      out[i] += in[(at.outer * count + sources[k]) * extents.inner + at.inner];
    }
  }
}

// Neighbouring threads take neighbouring columns, so each row of the table is one coalesced read.
template <class T>
__global__ void count_below_kernel(Index count, Index columns, Index table_rows, T* out, const T* in, const T* table) {
  for (Index i = first_item(); i < count; i += item_stride()) {
    const T* column = table + i % columns;
    const T value = in[i];
    int below = 0;
    for (Index row = 0; row < table_rows; ++row) below += column[row * columns] < value ? 1 : 0;
    out[i] = static_cast<T>(below);
  }
}

// `blocks` is [paths, steps, Philox blocks].
template <class T>
__global__ void draw_kernel(NoiseSource noise, Extents blocks, int channels, T* out) {
  for (Index i = first_item(); i < blocks.count(); i += item_stride()) {
    const Position at = locate(blocks, i);
    noise.draw(at.outer, at.middle, static_cast<int>(at.inner), channels,
               [&](int channel, float increment) { out[i / blocks.inner * channels + channel] = increment; });
  }
}

__global__ void choices_kernel(Seed seed, std::uint64_t first_path, const std::uint64_t* path_offset, Index paths,
                               const double* bounds, Index count, float* out) {
  first_path += path_offset != nullptr ? *path_offset : 0;
  for (Index i = first_item(); i < paths; i += item_stride())
    write_one_hot(weighted_draw(seed, first_path + i, bounds, count), count, out + i * count);
}

template <class Job>
__global__ void job_kernel(Job job, Index items) {
  for (Index i = first_item(); i < items; i += item_stride()) job(i);
}

template <class T>
__global__ void descend_kernel(Descent descent, const T* accepted, const T* steps, Index count, const T* gradient,
                               T* momentum, T* square, T* parameters) {
  if (*accepted == 0) return;
  const DescentRule<T> rule(descent, *steps);
  for (Index i = first_item(); i < count; i += item_stride()) rule(gradient[i], momentum[i], square[i], parameters[i]);
}

}  // namespace

void CudaBackend::map(Map map, const Tensor& out, const Tensor& a, const Tensor& b) {
  with_type(out.dtype(), [&]<class T>(T) {
    launch_over(out.count(), map_kernel<T>, map, out.count(), out.data<T>(), a.data<T>(), b.data<T>());
  });
}

void CudaBackend::copy(Extents extents, const Tensor& out, Strides to, const Tensor& in, Strides from) {
  with_type(out.dtype(), [&]<class T>(T) {
    launch_over(extents.count(), copy_kernel<T>, extents, out.data<T>(), to, in.data<T>(), from);
  });
}

void CudaBackend::sum(Extents extents, const Tensor& out, const Tensor& in) {
  constexpr Index kShort = 64;
  constexpr Index kStretch = Index{64} * kSumThreads;
  with_type(out.dtype(), [&]<class T>(T) {
    if (extents.middle <= kShort || out.count() == 0) {
      return launch_over(out.count(), short_sum_kernel<T>, extents, out.data<T>(), in.data<T>());
    }
    const Index parts = ceil_div(extents.middle, kStretch);
    const Tensor partial = parts == 1 ? out : out.empty_like({extents.outer, parts, extents.inner});
    launch(long_sum_kernel<T>, grid_of(partial.count()), kSumThreads, sizeof(BlockSum::TempStorage), extents, parts,
           partial.data<T>(), in.data<T>());
    if (parts > 1) sum({extents.outer, parts, extents.inner}, out, partial);
  });
}

void CudaBackend::take(Extents extents, std::span<const Index> indices, const Tensor& out, const Tensor& in) {
  const Buffer uploaded = Buffer::copy_of(*this, indices);
  with_type(out.dtype(), [&]<class T>(T) {
    launch_over(out.count(), take_kernel<T>, extents, uploaded.as<Index>(), std::ssize(indices), out.data<T>(),
                in.data<T>());
  });
}

void CudaBackend::scatter_add(Extents extents, std::span<const Index> indices, const Tensor& out, const Tensor& in) {
  std::vector<Index> first_source(extents.middle + 1);
  for (const Index index : indices) ++first_source[index];
  std::partial_sum(first_source.begin(), first_source.end(), first_source.begin());
  std::vector<Index> sources(indices.size());
  for (Index k = std::ssize(indices); k-- > 0;) sources[--first_source[indices[k]]] = k;
  const Buffer uploaded_first = Buffer::copy_of<Index>(*this, first_source);
  const Buffer uploaded_sources = Buffer::copy_of<Index>(*this, sources);
  with_type(out.dtype(), [&]<class T>(T) {
    launch_over(extents.count(), scatter_add_kernel<T>, extents, uploaded_first.as<Index>(),
                uploaded_sources.as<Index>(), out.data<T>(), in.data<T>());
  });
}

void CudaBackend::count_below(const Tensor& out, const Tensor& in, const Tensor& table) {
  with_type(out.dtype(), [&]<class T>(T) {
    launch_over(out.count(), count_below_kernel<T>, out.count(), table.shape()[1], table.shape()[0], out.data<T>(),
                in.data<T>(), table.data<T>());
  });
}

void CudaBackend::interpolate(std::span<const double> x, std::span<const double> y, bool slopes, const Tensor& out,
                              const Tensor& in) {
  Upload upload;
  Polyline line{nullptr, nullptr, std::ssize(x)};
  upload.add(line.x, x);
  upload.add(line.y, y);
  const Buffer uploaded = upload.send(*this);
  with_type(out.dtype(), [&]<class T>(T) {
    launch_over(out.count(), job_kernel<PolylineJob<T>>, PolylineJob<T>{line, slopes, out.data<T>(), in.data<T>()},
                out.count());
  });
}

void CudaBackend::draw(const NoisePlan& plan, std::uint64_t first_path, const Tensor& out) {
  Upload upload;
  NoiseSource noise{};
  add_noise(upload, noise, plan, first_path, path_offset());
  const Buffer uploaded = upload.send(*this);
  const auto channels = static_cast<int>(out.shape()[2]);
  const Extents blocks{out.shape()[0], plan.steps(), ceil_div(channels, 4)};
  with_type(out.dtype(),
            [&]<class T>(T) { launch_over(blocks.count(), draw_kernel<T>, noise, blocks, channels, out.data<T>()); });
}

void CudaBackend::draw_choices(Seed seed, std::uint64_t first_path, std::span<const double> bounds, const Tensor& out) {
  const Buffer uploaded = Buffer::copy_of(*this, bounds);
  launch_over(out.shape()[0], choices_kernel, seed, first_path, path_offset(), out.shape()[0], uploaded.as<double>(),
              std::ssize(bounds), out.data<float>());
}

void CudaBackend::add_jumps(const Tensor& laws, std::span<const double> lengths, const Tensor& in, const Tensor& out,
                            const Tensor& slopes) {
  const Buffer uploaded = Buffer::copy_of(*this, lengths);
  const JumpJob job(laws, uploaded.as<double>(), in, out, slopes);
  launch_over(job.items, job_kernel<JumpJob>, job, job.items);
}

void CudaBackend::descend(Descent descent, const DescentState& state, const Tensor& parameters,
                          const Tensor& gradient) {
  with_type(parameters.dtype(), [&]<class T>(T) {
    launch_over(parameters.count(), descend_kernel<T>, descent, state.accepted.data<T>(), state.steps.data<T>(),
                parameters.count(), gradient.data<T>(), state.momentum.data<T>(), state.square.data<T>(),
                parameters.data<T>());
  });
}

}  // namespace fusde::FUSDE_CUDA_NAMESPACE

#include "cpu/cpu_backend.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "cpu/targets.hpp"

#include <hwy/highway.h>

#include <fusde/core/error.hpp>
#include <fusde/core/machine.hpp>
#include <fusde/kernels/devices.hpp>

#include "cpu/aligned.hpp"
#include "cpu/flush_denormals.hpp"
#include "cpu/map.hpp"
#include "cpu/noise.hpp"
#include "shared/descent_rule.hpp"
#include "shared/draws.hpp"
#include "shared/polyline_job.hpp"

namespace fusde::cpu {
namespace {

constexpr Index kShortRow = 4;

// Adds the rows of a [rows, width] matrix into `out`, in float64 and with independent chains of additions.
template <class T>
void sum_rows(const T* in, Index rows, Index width, T* out) {
  constexpr Index kChains = 64;
  std::array<double, kChains> sums;
  if (width * 2 > kChains || rows < kChains) {
    for (Index first = 0; first < width; first += kChains) {
      const Index count = std::min(kChains, width - first);
      std::fill_n(sums.begin(), count, 0.0);
      for (Index row = 0; row < rows; ++row) {
        for (Index i = 0; i < count; ++i) sums[i] += in[row * width + first + i];
      }
      for (Index i = 0; i < count; ++i) out[first + i] = static_cast<T>(sums[i]);
    }
    return;
  }
  // Several narrow rows lie side by side in the chains.
  const Index span = kChains / width * width;
  sums.fill(0);
  for (Index first = 0, total = rows * width; first < total; first += span) {
    for (Index i = 0, count = std::min(span, total - first); i < count; ++i) sums[i] += in[first + i];
  }
  for (Index i = span; i-- > width;) sums[i - width] += sums[i];
  for (Index i = 0; i < width; ++i) out[i] = static_cast<T>(sums[i]);
}

}  // namespace

CpuBackend::CpuBackend(int threads)
    : Backend({[](std::size_t bytes) { return ::operator new(bytes, kCacheLine, std::nothrow); },
               [](void* block) { AlignedDelete()(block); }, available_bytes()}),
      threads_(threads) {}

std::string CpuBackend::description() const {
  const std::int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
  const std::int64_t best = targets & -targets;
  return message("CPU, ", threads_.threads(), threads_.threads() == 1 ? " thread, " : " threads, ",
                 best <= HWY_AVX3 ? "AVX-512" : hwy::TargetName(best));
}

void CpuBackend::upload(void* to, std::span<const std::byte> from) {
  std::ranges::copy(from, static_cast<std::byte*>(to));
}

void CpuBackend::download(std::span<std::byte> to, const void* from) {
  std::copy_n(static_cast<const std::byte*>(from), to.size(), to.begin());
}

void CpuBackend::for_ranges(Index items, Index work_per_item, const std::function<void(Index, Index)>& body) {
  constexpr Index kTaskWork = 1 << 15;
  const Index per_task = ceil_div(kTaskWork, std::max<Index>(work_per_item, 1));
  threads_.parallel_for(ceil_div(items, per_task),
                        [&](Index task) { body(task * per_task, std::min(items, (task + 1) * per_task)); });
}

void CpuBackend::map(Map map, const Tensor& out, const Tensor& a, const Tensor& b) {
  with_type(out.dtype(), [&]<class T>(T) {
    const T* first_operand = a.defined() ? a.data<T>() : out.data<T>();
    const T* second_operand = b.defined() ? b.data<T>() : first_operand;
    for_ranges(out.count(), 1, [&](Index first, Index end) {
      map_range(map, end - first, out.data<T>() + first, first_operand + first, second_operand + first);
    });
  });
}

void CpuBackend::copy(Extents extents, const Tensor& out, Strides to, const Tensor& in, Strides from) {
  with_type(out.dtype(), [&]<class T>(T) {
    for_ranges(extents.outer, extents.middle * extents.inner, [&](Index first, Index end) {
      // Rows this short are copied a column at a time, so that the inner loop is the long one.
      for (Index k = 0; extents.middle * extents.inner <= kShortRow && k < extents.middle * extents.inner; ++k) {
        T* target = out.data<T>() + to.offset + k / extents.inner * to.middle + k % extents.inner;
        const T* source = in.data<T>() + from.offset + k / extents.inner * from.middle + k % extents.inner;
        for (Index outer = first; outer < end; ++outer) target[outer * to.outer] = source[outer * from.outer];
      }
      if (extents.middle * extents.inner <= kShortRow) return;
      for (Index outer = first; outer < end; ++outer) {
        T* target = out.data<T>() + to.offset + outer * to.outer;
        const T* source = in.data<T>() + from.offset + outer * from.outer;
        if (extents.inner == 1) {
          for (Index m = 0; m < extents.middle; ++m) target[m * to.middle] = source[m * from.middle];
          continue;
        }
        for (Index m = 0; m < extents.middle; ++m) {
          std::copy_n(source + m * from.middle, extents.inner, target + m * to.middle);
        }
      }
    });
  });
}

void CpuBackend::sum(Extents extents, const Tensor& out, const Tensor& in) {
  with_type(out.dtype(), [&]<class T>(T) {
    const Index block = extents.middle * extents.inner;
    for_ranges(extents.outer, block, [&](Index first, Index end) {
      for (Index outer = first; outer < end; ++outer) {
        sum_rows(in.data<T>() + outer * block, extents.middle, extents.inner, out.data<T>() + outer * extents.inner);
      }
    });
  });
}

void CpuBackend::take(Extents extents, std::span<const Index> indices, const Tensor& out, const Tensor& in) {
  with_type(out.dtype(), [&]<class T>(T) {
    T* target = out.data<T>();
    for (Index outer = 0; outer < extents.outer; ++outer) {
      for (const Index index : indices) {
        const T* source = in.data<T>() + (outer * extents.middle + index) * extents.inner;
        for (Index i = 0; i < extents.inner; ++i) *target++ = source[i];
      }
    }
  });
}

void CpuBackend::scatter_add(Extents extents, std::span<const Index> indices, const Tensor& out, const Tensor& in) {
  with_type(out.dtype(), [&]<class T>(T) {
    const T* source = in.data<T>();
    for (Index outer = 0; outer < extents.outer; ++outer) {
      for (const Index index : indices) {
        T* target = out.data<T>() + (outer * extents.middle + index) * extents.inner;
        for (Index i = 0; i < extents.inner; ++i) target[i] += *source++;
      }
    }
  });
}

void CpuBackend::draw(const NoisePlan& plan, std::uint64_t first_path, const Tensor& out) {
  constexpr Index kWorkPerDraw = 4;
  const Index channels = out.shape()[2];
  const Index per_path = plan.steps() * channels;
  constexpr Index kGroup = 16;
  const Index paths = out.shape()[0];
  for_ranges(ceil_div(paths, kGroup), kGroup * kWorkPerDraw * per_path, [&](Index first_group, Index end_group) {
    const Index first = first_group * kGroup;
    const Index end = std::min(paths, end_group * kGroup);
    if (out.dtype() == DType::kFloat32) {
      return draw_increments(plan, first_path + first, end - first, channels, out.data<float>() + first * per_path);
    }
    std::vector<float> narrow((end - first) * per_path);
    draw_increments(plan, first_path + first, end - first, channels, narrow.data());
    std::ranges::copy(narrow, out.data<double>() + first * per_path);
  });
}

void CpuBackend::interpolate(std::span<const double> x, std::span<const double> y, bool slopes, const Tensor& out,
                             const Tensor& in) {
  constexpr Index kWorkPerSearch = 16;
  with_type(out.dtype(), [&]<class T>(T) {
    const PolylineJob<T> job{{x.data(), y.data(), std::ssize(x)}, slopes, out.data<T>(), in.data<T>()};
    for_ranges(out.count(), kWorkPerSearch, [&](Index first, Index end) {
      for (Index item = first; item < end; ++item) job(item);
    });
  });
}

void CpuBackend::draw_choices(Seed seed, std::uint64_t first_path, std::span<const double> bounds, const Tensor& out) {
  const Index count = std::ssize(bounds);
  for (Index path = 0; path < out.shape()[0]; ++path)
    write_one_hot(weighted_draw(seed, first_path + path, bounds.data(), count), count,
                  out.data<float>() + path * count);
}

void CpuBackend::add_jumps(const Tensor& laws, std::span<const double> lengths, const Tensor& in, const Tensor& out,
                           const Tensor& slopes) {
  constexpr Index kWorkPerJump = 64;
  const JumpJob job(laws, lengths.data(), in, out, slopes);
  for_ranges(job.items, kWorkPerJump * job.jumps, [&](Index first, Index end) {
    for (Index item = first; item < end; ++item) job(item);
  });
}

void CpuBackend::run(const UserKernel& kernel) {
  threads_.parallel_for(kernel.tasks, [&](Index task) {
    const FlushDenormals flush;
    kernel.on_cpu(task);
  });
}

void CpuBackend::descend(Descent descent, const DescentState& state, const Tensor& parameters, const Tensor& gradient) {
  with_type(parameters.dtype(), [&]<class T>(T) {
    if (*state.accepted.data<T>() == 0) return;
    const DescentRule<T> rule(descent, *state.steps.data<T>());
    for (Index i = 0, count = parameters.count(); i < count; ++i) {
      rule(gradient.data<T>()[i], state.momentum.data<T>()[i], state.square.data<T>()[i], parameters.data<T>()[i]);
    }
  });
}

}  // namespace fusde::cpu

namespace fusde {

void map_on_host(MapOp op, std::span<float> values) {
  cpu::map_range({op}, std::ssize(values), values.data(), values.data(), values.data());
}

DevicePtr cpu_device(int threads) { return std::make_shared<cpu::CpuBackend>(threads); }

DevicePtr cpu_device() {
  static const DevicePtr shared = cpu_device(available_cores());
  return shared;
}

}  // namespace fusde

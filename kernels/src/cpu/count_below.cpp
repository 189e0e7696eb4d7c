#include <algorithm>
#include <array>

#include "cpu/aligned.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/gemm.hpp"
#include "cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/count_below.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace fusde::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// One vector of columns at a time. At the sizes of a batch, counting every pair is faster than sorting.
template <class T>
void count_columns(const Tensor& out, const Tensor& in, const Tensor& table, Index first, Index end) {
  const hn::ScalableTag<T> tag;
  const hn::RebindToSigned<decltype(tag)> integers;
  constexpr auto kLanes = static_cast<Index>(hn::MaxLanes(tag));
  constexpr Index kRows = 8;
  const Index rows = in.shape()[0];
  const Index columns = in.shape()[1];
  const Index entries = table.shape()[0];
  const Aligned<T> strip = aligned_zeros<T>(entries * kLanes);
  for (Index column = first; column < end; column += kLanes) {
    const Index width = std::min(kLanes, end - column);
    for (Index entry = 0; entry < entries; ++entry) {
      std::copy_n(table.data<T>() + entry * columns + column, width, strip.get() + entry * kLanes);
    }
    for (Index row = 0; row < rows; row += kRows) {
      const Index height = std::min(kRows, rows - row);
      std::array<T, kRows * kLanes> block{};
      for (Index r = 0; r < height; ++r)
        std::copy_n(in.data<T>() + (row + r) * columns + column, width, &block[r * kLanes]);
      hn::Vec<decltype(integers)> counts[kRows];
      for (auto& count : counts) count = hn::Zero(integers);
      for (Index entry = 0; entry < entries; ++entry) {
        const auto bound = hn::Load(tag, strip.get() + entry * kLanes);
#pragma GCC unroll 8
        for (Index r = 0; r < kRows; ++r) {
          const auto below = hn::RebindMask(integers, hn::Lt(bound, hn::LoadU(tag, &block[r * kLanes])));
          counts[r] = hn::IfThenElse(below, hn::Add(counts[r], hn::Set(integers, 1)), counts[r]);
        }
      }
#pragma GCC unroll 8
      for (Index r = 0; r < kRows; ++r) hn::StoreU(hn::ConvertTo(tag, counts[r]), tag, &block[r * kLanes]);
      for (Index r = 0; r < height; ++r)
        std::copy_n(&block[r * kLanes], width, out.data<T>() + (row + r) * columns + column);
    }
  }
}

}  // namespace

void count_range(const Tensor& out, const Tensor& in, const Tensor& table, Index first, Index end) {
  if (out.dtype() == DType::kFloat32) return count_columns<float>(out, in, table, first, end);
  count_columns<double>(out, in, table, first, end);
}

}  // namespace fusde::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusde::cpu {

HWY_EXPORT(count_range);

void CpuBackend::count_below(const Tensor& out, const Tensor& in, const Tensor& table) {
  const Index columns = in.shape()[1];
  for_ranges(ceil_div(columns, kPadding), in.shape()[0] * table.shape()[0], [&](Index first, Index end) {
    HWY_DYNAMIC_DISPATCH(count_range)(out, in, table, first * kPadding, std::min(columns, end * kPadding));
  });
}

}  // namespace fusde::cpu
#endif

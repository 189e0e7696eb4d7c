#include "cpu/map.hpp"

#include <algorithm>
#include <array>

#include "cpu/targets.hpp"
#include "shared/elementwise.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/map.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fusde::cpu::HWY_NAMESPACE {
namespace {

// The tail goes through a full vector too, so an element's bits do not depend on its position.
template <Real (*kFormula)(Real)>
void map_formula(Index count, float* out, const float* in) {
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) store(out + i, kFormula(load(in + i)));
  std::array<float, kLanes> tail{};
  std::copy(in + i, in + count, tail.begin());
  store(tail.data(), kFormula(load(tail.data())));
  std::copy_n(tail.begin(), count - i, out + i);
}

// With the op a constant, the compiler vectorises the loop.
template <class T>
HWY_INLINE void map_loop(MapOp op, Map map, Index count, T* out, const T* a, const T* b) {
  const auto alpha = static_cast<T>(map.alpha);
  const auto beta = static_cast<T>(map.beta);
  for (Index i = 0; i < count; ++i) out[i] = map_element(op, a[i], b[i], alpha, beta);
}

template <class T>
void map_elements(Map map, Index count, T* out, const T* a, const T* b) {
  switch (map.op) {
    case MapOp::kFill: return map_loop(MapOp::kFill, map, count, out, a, b);
    case MapOp::kAffine: return map_loop(MapOp::kAffine, map, count, out, a, b);
    case MapOp::kCombine: return map_loop(MapOp::kCombine, map, count, out, a, b);
    case MapOp::kMultiply: return map_loop(MapOp::kMultiply, map, count, out, a, b);
    case MapOp::kDivide: return map_loop(MapOp::kDivide, map, count, out, a, b);
    case MapOp::kSqrt: return map_loop(MapOp::kSqrt, map, count, out, a, b);
    case MapOp::kAbs: return map_loop(MapOp::kAbs, map, count, out, a, b);
    case MapOp::kSign: return map_loop(MapOp::kSign, map, count, out, a, b);
    default: return map_loop(map.op, map, count, out, a, b);
  }
}

}  // namespace

void map_float(Map map, Index count, float* out, const float* a, const float* b) {
  switch (map.op) {
    case MapOp::kTanh: return map_formula<tanh_of>(count, out, a);
    case MapOp::kSigmoid: return map_formula<sigmoid_of>(count, out, a);
    case MapOp::kSoftplus: return map_formula<softplus_of>(count, out, a);
    case MapOp::kRelu: return map_formula<relu_of>(count, out, a);
    case MapOp::kStep: return map_formula<step_of>(count, out, a);
    default: return map_elements(map, count, out, a, b);
  }
}

void map_double(Map map, Index count, double* out, const double* a, const double* b) {
  map_elements(map, count, out, a, b);
}

}  // namespace fusde::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusde::cpu {

HWY_EXPORT(map_float);
HWY_EXPORT(map_double);

void map_range(Map map, Index count, float* out, const float* a, const float* b) {
  HWY_DYNAMIC_DISPATCH(map_float)(map, count, out, a, b);
}

void map_range(Map map, Index count, double* out, const double* a, const double* b) {
  HWY_DYNAMIC_DISPATCH(map_double)(map, count, out, a, b);
}

}  // namespace fusde::cpu
#endif

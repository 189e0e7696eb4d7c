#include "cpu/map.hpp"

#include <algorithm>
#include <array>

#include "cpu/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/map.cpp"
#include <hwy/foreach_target.h>

#include "cpu/map_lanes-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace fusde::cpu::HWY_NAMESPACE {
namespace {

// The tail goes through a full vector too, so an element's bits do not depend on its position.
template <MapOp kOp>
struct MapFloats {
  static void run(Map map, Index count, float* out, const float* a, const float* b) {
    const Real alpha = static_cast<float>(map.alpha);
    const Real beta = static_cast<float>(map.beta);
    const auto vectors = [&](Index end, float* to, const float* x, const float* y) HWY_ATTR {
      for (Index i = 0; i < end; i += kLanes)
        store(to + i, map_lanes<kOp>(load(x + i), load(y + i), 0.0F, alpha, beta));
    };
    const Index whole = count / kLanes * kLanes;
    std::array<std::array<float, kLanes>, 2> tails{};
    for (Index i = whole; i < count; ++i) {
      tails[0][i - whole] = a[i];
      tails[1][i - whole] = b[i];
    }
    vectors(whole, out, a, b);
    if (whole < count) vectors(1, tails[0].data(), tails[0].data(), tails[1].data());
    std::copy_n(tails[0].begin(), count - whole, out + whole);
  }
};

// With the op a constant, the compiler vectorises the loop.
HWY_INLINE void map_doubles(MapOp op, Map map, Index count, double* out, const double* a, const double* b) {
  for (Index i = 0; i < count; ++i) out[i] = map_element(op, a[i], b[i], 0.0, map.alpha, map.beta);
}

}  // namespace

void map_float(Map map, Index count, float* out, const float* a, const float* b) {
  kForEachMapOp<MapFloats>[static_cast<int>(map.op)](map, count, out, a, b);
}

void map_double(Map map, Index count, double* out, const double* a, const double* b) {
  switch (map.op) {
    case MapOp::kFill: return map_doubles(MapOp::kFill, map, count, out, a, b);
    case MapOp::kAffine: return map_doubles(MapOp::kAffine, map, count, out, a, b);
    case MapOp::kCombine: return map_doubles(MapOp::kCombine, map, count, out, a, b);
    case MapOp::kMultiply: return map_doubles(MapOp::kMultiply, map, count, out, a, b);
    default: return map_doubles(map.op, map, count, out, a, b);
  }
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

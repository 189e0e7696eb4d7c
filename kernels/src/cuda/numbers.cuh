// The shared formulas, on one float for each thread. NVRTC reads this header too.
#pragma once

#include <platform.cuh>

#define FUSDE_FORMULA __device__ __forceinline__

namespace fusde::FUSDE_CUDA_NAMESPACE {

using Real = float;

FUSDE_FORMULA Real mul_add(Real a, Real b, Real c) { return fmaf(a, b, c); }
FUSDE_FORMULA Real quotient(Real a, Real b) { return a * fast_reciprocal(b); }
FUSDE_FORMULA Real minus_absolute(Real x) { return -fabsf(x); }
FUSDE_FORMULA Real with_sign_of(Real magnitude, Real x) { return copysignf(magnitude, x); }
FUSDE_FORMULA Real if_less(Real a, Real b, Real yes, Real no) { return a < b ? yes : no; }
FUSDE_FORMULA Real at_least(Real floor, Real x) { return maximum_or_nan(floor, x); }
FUSDE_FORMULA Real exp_nonpositive(Real x) { return fast_exp2(x * 1.44269504F); }
FUSDE_FORMULA Real log_of(Real x) { return logf(x); }
FUSDE_FORMULA Real sqrt_of(Real x) { return sqrtf(x); }
FUSDE_FORMULA Real cos_pi(Real x) { return cospif(x); }
FUSDE_FORMULA Real sin_pi(Real x) { return sinpif(x); }

#include "shared/formulas.inc"

}  // namespace fusde::FUSDE_CUDA_NAMESPACE

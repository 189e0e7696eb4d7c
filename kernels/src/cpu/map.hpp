#pragma once

#include <fusde/kernels/backend.hpp>

namespace fusde::cpu {

/// Both operands must be readable, whether or not the op uses them.
void map_range(Map map, Index count, float* out, const float* a, const float* b);
void map_range(Map map, Index count, double* out, const double* a, const double* b);

}  // namespace fusde::cpu

#pragma once

#include <vector>

#include <fusde/core/array.hpp>

namespace fusde {

/// The lower factor L of a row-major [size, size] matrix L L^T. Throws unless the matrix is positive semidefinite.
std::vector<double> cholesky(const std::vector<double>& matrix, Index size);

std::vector<double> invert_lower(const std::vector<double>& lower, Index size);

}  // namespace fusde

#include <fusde/core/cholesky.hpp>

#include <algorithm>
#include <cmath>

#include <fusde/core/error.hpp>

namespace fusde {

std::vector<double> cholesky(const std::vector<double>& matrix, Index size) {
  std::vector<double> lower(size * size);
  for (Index row = 0; row < size; ++row) {
    for (Index column = 0; column <= row; ++column) {
      double rest = matrix.at(row * size + column);
      for (Index k = 0; k < column; ++k) rest -= lower[row * size + k] * lower[column * size + k];
      const double pivot = lower[column * size + column];
      const double slack = 1e-9 * matrix[row * size + row];
      require(row == column ? rest >= -slack : pivot > 0 || std::abs(rest) <= slack,
              "the matrix is not positive semidefinite");
      lower[row * size + column] = row == column ? std::sqrt(std::max(rest, 0.0)) : pivot > 0 ? rest / pivot : 0;
    }
  }
  return lower;
}

std::vector<double> invert_lower(const std::vector<double>& lower, Index size) {
  std::vector<double> inverse(size * size);
  for (Index row = 0; row < size; ++row) {
    for (Index column = 0; column <= row; ++column) {
      double rest = row == column ? 1 : 0;
      for (Index k = column; k < row; ++k) rest -= lower[row * size + k] * inverse[k * size + column];
      inverse[row * size + column] = rest / lower[row * size + row];
    }
  }
  return inverse;
}

}  // namespace fusde

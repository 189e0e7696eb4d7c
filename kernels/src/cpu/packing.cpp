#include "cpu/packing.hpp"

#include <algorithm>
#include <numeric>

#include <fusde/kernels/portable.hpp>

namespace fusde::cpu {
namespace {

int rows_of(const Matrix& matrix) { return static_cast<int>(matrix.rows.size()); }
int columns_of(const Matrix& matrix) { return static_cast<int>(matrix.columns.size()); }

// Calls `visit(first row, rows, offsets, source, packed index)` for each column of each panel, the bias included.
template <class Visit>
void for_each_line(const Matrix& matrix, std::span<const PortView> ports, const Visit& visit) {
  const int columns = columns_of(matrix);
  for (int first = 0; first < rows_of(matrix); first += kPanel) {
    const int count = std::min(kPanel, rows_of(matrix) - first);
    for (int column = 0; column < columns; ++column)
      visit(first, count, column, &matrix.rows[first], ports[matrix.port].data + matrix.columns[column]);
    if (matrix.bias_port != kAbsent) visit(first, count, columns, &matrix.biases[first], ports[matrix.bias_port].data);
  }
}

}  // namespace

Packing::Packing(const std::vector<Matrix>& matrices, int gradient_paths) {
  places.reserve(matrices.size());
  for (const Matrix& matrix : matrices) {
    const int rows = rows_of(matrix);
    const int columns = columns_of(matrix);
    places.push_back({floats, columns});
    floats += Index{columns + 1} *
              (is_narrow(gradient_paths, rows, columns) ? rows * kChunk : ceil_div(rows, kPanel) * kPanel);
  }
}

void pack_weights(const std::vector<Matrix>& matrices, const Packing& packing, std::span<const PortView> ports,
                  float* packed) {
  for (std::size_t i = 0; i < matrices.size(); ++i) {
    const auto [offset, columns] = packing.places[i];
    float* panels = packed + offset;
    const Index lines = columns + 1;
    for_each_line(matrices[i], ports, [=](int first, int count, int column, const int* offsets, const float* source) {
      float* __restrict line = panels + first * lines + Index{column} * kPanel;
      if (count == kPanel) {
#pragma GCC unroll 16
        for (int row = 0; row < kPanel; ++row) line[row] = source[offsets[row]];
        return;
      }
      std::fill_n(line, kPanel, 0.0F);
      for (int row = 0; row < count; ++row) line[row] = source[offsets[row]];
    });
  }
}

void unpack_gradients(const Listing& listing, const Packing& packing, const float* packed,
                      std::span<const PortView> ports) {
  for (std::size_t i = 0; i < listing.gradients.size(); ++i) {
    const Matrix& matrix = listing.gradients[i];
    const float* sums = packed + packing.places[i].offset;
    const Index lines = columns_of(matrix) + 1;
    const bool narrow = is_narrow(listing.paths, rows_of(matrix), columns_of(matrix));
    for_each_line(matrix, ports, [=](int first, int count, int column, const int* offsets, float* target) {
      for (int row = 0; !narrow && row < count; ++row)
        target[offsets[row]] += sums[first * lines + Index{column} * kPanel + row];
      for (int row = 0; narrow && row < count; ++row) {
        const float* chunk = sums + ((first + row) * lines + column) * kChunk;
        target[offsets[row]] += std::accumulate(chunk, chunk + kChunk, 0.0F);
      }
    });
  }
}

}  // namespace fusde::cpu

#pragma once

namespace fusde {

/// Part of a matrix, from fragment `at` on. Weights are [groups of 8 rows, tiles of 16 columns], with zeros up to a
/// multiple of 16 both ways. A gradient is [tiles of 16 lines, groups of 8 rows], where the lines are the columns and
/// then the bias, if it has a port.
struct Panel {
  int at;
  int rows;
  int columns;
  int port;
  int bias_port;
  int lists;  ///< Where its rows, columns and biases are, one list after another, among the tables.
};

}  // namespace fusde

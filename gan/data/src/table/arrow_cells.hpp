// The cells of an Arrow array, read where they lie.
#pragma once

#include <string>
#include <string_view>

#include <fusde/gan/table/table.hpp>

#include "arrow_abi.hpp"

namespace fusde {

class ArrowType {
 public:
  explicit ArrowType(const ArrowSchema& schema);

  /// kGap for strings, whose cells have yet to be seen, and kText for what has no cells to read, such as lists.
  CellKind kind() const { return kind_; }
  /// Numbers as they are; dates since 1970, times of day and durations in seconds. NaN for null.
  double value(const ArrowArray& array, Index row) const;
  /// Appends the cell as a CSV file would have it.
  void write_text(const ArrowArray& array, Index row, std::string& to) const;

 private:
  /// Follows a dictionary to the array that holds the cell. Returns null if the cell is null.
  const ArrowArray* locate(const ArrowArray& array, Index& row) const;

  std::string_view format_;
  char key_format_ = 0;  ///< Of a dictionary's indices.
  char storage_ = 0;     ///< The format of the plain type that holds a date, a time or a number.
  CellKind kind_ = CellKind::kText;
  double divisor_ = 1;
  int decimal_bytes_ = 16;
};

}  // namespace fusde

#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "table/dates.hpp"
#include "table/layout.hpp"

namespace fusde::cli {

/// Some columns of a CSV file, as text. Their conversions throw FileError with the file, the line and the column.
class Table {
 public:
  /// Lines that are not data go into `notes`.
  Table(std::filesystem::path file, Layout layout, const std::vector<std::size_t>& columns,
        std::vector<std::string>& notes);

  const Layout& layout() const { return layout_; }
  Index rows() const { return std::ssize(lines_); }

  /// NaN for gaps. `decimal` is the user's choice of mark, if any.
  std::vector<double> numbers(std::size_t column, std::optional<char> decimal) const;
  /// Seconds since 1970. An open order is settled by the whole column.
  std::vector<double> dates(std::size_t column, DateOrder order) const;
  std::vector<double> times_of_day(std::size_t column) const;

  template <class Visit>
  void for_each_cell(std::size_t column, const Visit& visit) const {
    const char* text = columns_[column].data();
    for (Index row = 0; row < rows(); ++row) {
      const std::string_view cell(text);
      visit(row, cell);
      text += cell.size() + 1;
    }
  }

  [[noreturn]] void fail(Index row, std::size_t column, const std::string& cause) const;

 private:
  char decimal_mark(std::size_t column) const;

  std::filesystem::path file_;
  Layout layout_;
  std::vector<std::string> columns_;  ///< Each cell ends with a zero byte.
  std::vector<Index> lines_;
};

}  // namespace fusde::cli

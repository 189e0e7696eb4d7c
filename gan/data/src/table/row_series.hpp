#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <fusde/gan/records.hpp>
#include <fusde/gan/table/table.hpp>

namespace fusde {

/// Which series each row of a table belongs to. The rows of different series may be interleaved.
struct RowSeries {
  std::vector<Record> records;  ///< With no rows yet, in order of appearance.
  std::vector<Index> of_row;

  /// Whether `holds(before, row)` for each row that follows another in its series.
  template <class Holds>
  bool at_every_step(const Holds& holds) const {
    std::vector<Index> latest(records.size(), -1);
    for (Index row = 0; row < std::ssize(of_row); ++row) {
      const Index before = std::exchange(latest[of_row[row]], row);
      if (before >= 0 && !holds(before, row)) return false;
    }
    return true;
  }

  template <class Visit>
  void for_each_step(const Visit& visit) const {
    at_every_step([&](Index before, Index row) {
      visit(before, row);
      return true;
    });
  }
};

/// A series for each label and id that occur together.
RowSeries find_series(const Table& table, const std::vector<std::size_t>& labels, std::optional<std::size_t> id);

/// A column with a name such as id, patient or sensor_id.
std::optional<std::size_t> column_named_as_id(const Table& table);

/// Names go into JSON and HTML files, which must be UTF-8.
bool is_utf8(std::string_view text);
void require_utf8(const Table& table, Index row, std::size_t column, std::string_view cell);

}  // namespace fusde

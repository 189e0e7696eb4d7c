// Tells a table's rows of data from the titles, remarks, totals and further tables around them.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "table/layout.hpp"

namespace fusde::cli {

class TableBody {
 public:
  /// `take` gets each row of data. It also gets, to refuse it by its line, a bad row that has data on both sides.
  TableBody(const Layout& layout, const Table& table, std::function<void(const Row&)> take);

  /// Returns false once the table has ended.
  bool add(const Row& row);
  void finish();

  const std::vector<Index>& skipped_lines() const { return skipped_; }
  std::optional<Index> next_table_line() const { return next_table_line_; }

 private:
  enum class Role { kData, kRemark, kHeader, kSummary, kMisfit };
  struct HeldRow {
    StoredRow row;
    Role role;
  };

  CellKind kind_of_cell(std::string_view cell) const;
  bool repeats_header(const Row& row) const;
  bool is_set_apart(const Row& row) const;
  bool has_key(const Row& row) const;
  Role role_of(const Row& row) const;
  Role role_of_texts(const Row& row) const;
  bool continues_keys(const Row& row) const;
  bool begins_next_table(const Row& row) const;
  void take(const Row& row);

  const Layout& layout_;
  const Table& table_;
  std::function<void(const Row&)> take_;
  std::size_t key_ = 0;  ///< The first column of values, which is usually the time.
  std::string first_key_;
  std::string last_key_;
  bool totals_are_data_ = false;
  std::vector<HeldRow> held_;  ///< Since the latest row of data. What follows decides what they are.
  std::vector<Index> skipped_;
  std::optional<Index> next_table_line_;
};

}  // namespace fusde::cli

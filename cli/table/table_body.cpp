#include "table/table_body.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <utility>

#include <fusde/gan/table/text.hpp>

namespace fusde::cli {
namespace {

// More rows than this with no data among them are another table.
constexpr std::size_t kMostHeldRows = 1000;

bool says_total(std::string_view cell) {
  if (cell.size() < 3 || cell.size() > 12 || cell.front() < 'A') return false;
  const std::string word = lowercase(cell.substr(0, cell.find(':')));
  return word == "total" || word == "totals" || word == "grand total" || word == "sum" || word == "average" ||
         word == "mean";
}

bool reads_as_remark(std::string_view cell) {
  return cell.starts_with('#') || cell.starts_with('*') || cell.find(": ") != std::string_view::npos;
}

// A date, or a whole number that may count time.
std::optional<double> key_order(std::string_view cell, DateOrder order) {
  const std::optional<double> number = parse_number(cell, '.');
  if (!number) return parse_date(cell, order);
  return *number == std::floor(*number) ? number : std::nullopt;
}

}  // namespace

TableBody::TableBody(const Layout& layout, const Table& table, std::function<void(const Row&)> take)
    : layout_(layout),
      table_(table),
      take_(std::move(take)),
      key_(std::ranges::find_if(layout.kinds, is_value) - layout.kinds.begin()) {}

CellKind TableBody::kind_of_cell(std::string_view cell) const {
  return table_.is_gap(cell) ? CellKind::kGap : kind_of(cell);
}

bool TableBody::repeats_header(const Row& row) const {
  return std::ranges::any_of(layout_.header,
                             [&](const StoredRow& level) { return std::ranges::equal(level.cells, row.cells); });
}

bool TableBody::is_set_apart(const Row& row) const {
  return !held_.empty() || (row.after_blank && !layout_.is_double_spaced && !first_key_.empty());
}

bool TableBody::has_key(const Row& row) const {
  if (key_ >= row.cells.size() || row.cells[key_].empty()) return false;
  const std::string_view cell = row.cells[key_];
  // Amid the data, a cell that is not what it seems is refused later, by its line.
  if (!is_set_apart(row) && is_digit(cell.front()) && is_digit(cell.back())) return true;
  return kind_of_cell(cell) == layout_.kinds[key_];
}

TableBody::Role TableBody::role_of(const Row& row) const {
  if (repeats_header(row)) return Role::kHeader;
  const bool is_total = !totals_are_data_ && std::ranges::any_of(row.cells, says_total);
  const bool is_full = row.cells.size() >= layout_.kinds.size();
  if (has_key(row) && !is_total) {
    // Straight after the data, a row of another width is a bad row. Further down, it is a note.
    const bool overflows = row.cells.size() > layout_.kinds.size() && !row.cells.back().empty();
    return (is_full && !overflows) || held_.empty() ? Role::kData : Role::kMisfit;
  }
  if (is_rule(row.cells) && (layout_.kinds.size() > 1 || is_set_apart(row))) return Role::kRemark;
  const auto kind = [&](std::string_view cell) { return kind_of_cell(cell); };
  if (std::ranges::none_of(row.cells, is_value, kind))
    return std::ranges::count(row.cells, CellKind::kText, kind) == 0 ? Role::kData : role_of_texts(row);
  const std::string_view key = key_ < row.cells.size() ? row.cells[key_] : std::string_view();
  const bool word_for_time =
      layout_.kinds[key_] != CellKind::kNumber && kind(key) == CellKind::kText && std::ranges::none_of(key, is_digit);
  if (is_total || word_for_time) return Role::kSummary;
  const bool lacks_number = is_full && kind(key) == CellKind::kGap && layout_.kinds[key_] == CellKind::kNumber;
  return is_set_apart(row) && !lacks_number ? Role::kMisfit : Role::kData;
}

// Text where numbers belong may also be a bad row of data, so the signs must be clear.
TableBody::Role TableBody::role_of_texts(const Row& row) const {
  const std::vector<CellKind>& kinds = layout_.kinds;
  const auto filled = std::ranges::count_if(row.cells, [](std::string_view cell) { return !cell.empty(); });
  std::set<std::string_view> names;
  for (std::size_t i = 0; i < std::min(kinds.size(), row.cells.size()); ++i) {
    if (is_value(kinds[i]) && kind_of_cell(row.cells[i]) == CellKind::kText) names.insert(row.cells[i]);
  }
  if (reads_as_remark(row.cells.front()) && (kinds.size() > 1 || row.cells.front().find(' ') != std::string::npos))
    return Role::kRemark;
  if (is_set_apart(row) && filled > 1)
    return names.empty() && row.cells.size() == kinds.size() ? Role::kData : Role::kHeader;
  if (row.cells.size() < kinds.size() || is_set_apart(row)) return Role::kRemark;
  if (names.size() > 1 && std::ssize(names) == std::ranges::count_if(kinds, is_value)) return Role::kHeader;
  const bool lacks_time = std::ranges::count(kinds, CellKind::kDate) > 0;
  const bool is_padded = kinds.size() > 1 && filled == 1 && !row.cells.front().empty();
  if (lacks_time || (is_padded && key_ == 0)) return Role::kRemark;
  return is_padded && row.cells.front().find(' ') != std::string::npos ? Role::kMisfit : Role::kData;
}

bool TableBody::continues_keys(const Row& row) const {
  if (key_ >= row.cells.size() || std::abs(std::ssize(row.cells[key_]) - std::ssize(last_key_)) > 1) return false;
  return std::ranges::any_of(std::array{DateOrder::kDayFirst, DateOrder::kMonthFirst}, [&](DateOrder order) {
    const std::optional<double> first = key_order(first_key_, order);
    const std::optional<double> last = key_order(last_key_, order);
    const std::optional<double> next = key_order(row.cells[key_], order);
    return first && last && next && (*last - *first) * (*next - *last) > 0;
  });
}

// Joined exports, and the pages of a report, repeat the header and carry on.
bool TableBody::begins_next_table(const Row& row) const {
  const auto heads_row = [&](const HeldRow& held) {
    return held.role == Role::kHeader && std::abs(std::ssize(held.row.cells) - std::ssize(row.cells)) <= 1;
  };
  // Under a title, 2001 does not follow 201012.
  const bool changes_time = held_.front().role == Role::kRemark && key_ < row.cells.size() && has_key(row) &&
                            first_key_.size() == last_key_.size() && row.cells[key_].size() + 2 <= last_key_.size() &&
                            packed_date(parse_number(last_key_, '.').value_or(0));
  if (std::ranges::none_of(held_, heads_row)) return changes_time || held_.size() >= kMostHeldRows;
  const bool same_header = std::ranges::any_of(held_, [&](const HeldRow& held) {
    const std::vector<std::string_view> cells = held.row.views();
    return repeats_header({.cells = cells});
  });
  const bool titled =
      held_.front().role == Role::kRemark || (held_.front().row.after_blank && !layout_.is_double_spaced);
  const bool keeps_width = row.cells.size() == layout_.kinds.size();
  const bool header_is_short = std::ranges::none_of(held_, [&](const HeldRow& held) {
    return held.role == Role::kHeader && held.row.cells.size() >= row.cells.size();
  });
  if (same_header) return titled && !continues_keys(row);
  return !(keeps_width && header_is_short && continues_keys(row));
}

void TableBody::take(const Row& row) {
  if (key_ < row.cells.size()) last_key_ = row.cells[key_];
  if (first_key_.empty()) first_key_ = last_key_;
  take_(row);
}

bool TableBody::add(const Row& row) {
  if (row.line < layout_.first_data_line) {
    if (std::ranges::count(layout_.header, row.line, &StoredRow::line) == 0) skipped_.push_back(row.line);
    return true;
  }
  const Role role = role_of(row);
  const bool has_values = role != Role::kRemark && role != Role::kHeader;
  if (!held_.empty() && (has_values || held_.size() >= kMostHeldRows) && begins_next_table(row)) {
    next_table_line_ = held_.front().row.line;
    held_.clear();
    return false;
  }
  if (role != Role::kData) {
    held_.push_back({StoredRow(row), role});
    return true;
  }
  for (const HeldRow& held : std::exchange(held_, {})) {
    if (held.role == Role::kRemark || held.role == Role::kHeader) {
      skipped_.push_back(held.row.line);
      continue;
    }
    totals_are_data_ = totals_are_data_ || held.role == Role::kSummary;
    const std::vector<std::string_view> cells = held.row.views();
    take({held.row.line, held.row.after_blank, cells});
  }
  take(row);
  return true;
}

void TableBody::finish() {
  for (const HeldRow& held : std::exchange(held_, {})) skipped_.push_back(held.row.line);
}

}  // namespace fusde::cli

#include "number_column.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <fusde/core/error.hpp>
#include <fusde/gan/table/amounts.hpp>
#include <fusde/gan/table/numbers.hpp>
#include <fusde/gan/table/text.hpp>

namespace fusde {
namespace {

struct Cell {
  Index row = 0;
  std::string_view text;
};

// What the cells of a column have in common.
struct ColumnStyle {
  DecimalEvidence decimals;
  Cell unclear;    // the first that either mark would suit
  Cell with_unit;  // the first with a suffix
  std::string_view currency;
  std::string_view suffix;
  bool all_magnitudes = true;
  bool one_suffix = true;
  bool spaced = false;

  ColumnStyle(const Table& table, std::size_t column) {
    table.for_each_text(column, [&](Index row, std::string_view cell) {
      if (!table.is_gap_among_numbers(cell)) add({row, cell});
    });
  }

  void add(Cell cell) {
    const std::optional<Amount> amount = split_amount(cell.text);
    if (!amount) return;
    decimals.add(amount->number);
    if (unclear.text.empty() && (decimals.unclear_point || decimals.unclear_comma)) unclear = cell;
    if (currency.empty()) currency = amount->currency;
    if (amount->suffix.empty()) return;
    if (suffix.empty()) {
      with_unit = cell;
      suffix = amount->suffix;
      spaced = amount->spaced;
    }
    all_magnitudes = all_magnitudes && amount->power_of_ten() > 0;
    one_suffix = one_suffix && amount->suffix == suffix;
  }

  // On their own, 5m is metres and 293 K is kelvin.
  bool has_magnitudes() const {
    const bool may_be_unit = suffix.size() == 1 && (spaced || suffix == "m" || suffix == "b" || suffix == "T");
    return all_magnitudes && !(may_be_unit && one_suffix && currency.empty());
  }

  std::optional<char> decimal_mark(const Table& table, std::size_t column) const {
    const DecimalHints& hints = table.decimals;
    for (const std::optional<char> mark : {hints.given, table.columns[column].decimal, decimals.verdict()}) {
      if (mark) return mark;
    }
    if (unclear.text.empty()) return std::nullopt;
    if (hints.usual) return hints.usual;
    // No price in dollars or pounds has a decimal comma and three decimals.
    const bool groups_with_commas = currency == "$" || currency == "£";
    if (decimals.unclear_comma ? groups_with_commas : !hints.points_may_group) return '.';
    return std::nullopt;
  }
};

// 1 day and 2 days
bool same_unit(std::string_view a, std::string_view b) {
  if (a.size() > b.size()) std::swap(a, b);
  return a == b || (a.size() > 1 && b.size() == a.size() + 1 && b.starts_with(a) && b.ends_with('s'));
}

}  // namespace

std::optional<char> evident_decimal_mark(const Table& table, std::size_t column) {
  return ColumnStyle(table, column).decimal_mark(table, column);
}

std::string parse_numbers(const Table& table, std::size_t column, std::vector<double>& values) {
  const ColumnStyle style(table, column);
  const std::optional<char> mark = style.decimal_mark(table, column);
  if (!mark && !style.unclear.text.empty()) {
    table.fail(style.unclear.row, column,
               quoted_cell(style.unclear.text) + " may have a decimal mark or a thousands separator; " +
                   (table.lines.empty() ? "convert the column to numbers" : "give --decimal . or --decimal ,"));
  }
  const bool scaled = style.has_magnitudes();
  const std::string_view unit = scaled ? std::string_view() : style.suffix;
  // A unit on a few cells may not be that of the rest, as with 4% among fractions. It is often left off a zero.
  const auto check_unit = [&](Index row, double value, std::string_view suffix) {
    if (unit.empty() || same_unit(suffix, unit) || (suffix.empty() && (value == 0 || std::isnan(value)))) return;
    table.fail(style.with_unit.row, column,
               message(quoted_cell(style.with_unit.text), " has another unit than ", table.place_of(row),
                       "; write the column in one unit, or leave it out of --channels"));
  };
  for (Index row = 0; !unit.empty() && row < std::ssize(values); ++row) {
    if (values[row] != Column::kInText) check_unit(row, values[row], {});
  }
  values.resize(table.rows);
  table.for_each_text(column, [&](Index row, std::string_view cell) {
    const auto refuse = [&](const std::string& cause) { table.fail(row, column, quoted_cell(cell) + cause); };
    values[row] = std::numeric_limits<double>::quiet_NaN();
    if (table.is_gap_among_numbers(cell)) return;
    const std::optional<Amount> amount = split_amount(cell);
    std::optional<double> value =
        amount ? amount->value(mark.value_or('.'), scaled ? amount->power_of_ten() : 0) : parse_flag(cell);
    if (!value && !amount) value = parse_number(cell, mark.value_or('.'));
    if (!value) {
      return refuse(amount ? " has another decimal mark than the rest"
                           : " is not a number; if it stands for a gap, give --missing " + quoted_cell(cell));
    }
    if (std::isinf(*value)) refuse(" is infinite; leave the cell empty to make it a gap");
    if (amount && !amount->currency.empty() && amount->currency != style.currency)
      refuse(message(" is not in ", style.currency, ", as the cells before it are"));
    check_unit(row, *value, amount ? amount->suffix : std::string_view());
    values[row] = *value;
  });
  if (scaled && !style.suffix.empty())
    return message(style.currency, style.currency.empty() ? "" : ", ", "with ", style.suffix, " as 1e",
                   Amount{.suffix = style.suffix}.power_of_ten());
  return message(style.currency, unit);
}

}  // namespace fusde

#include "channel_columns.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <fusde/core/error.hpp>
#include <fusde/gan/table/text.hpp>

namespace fusde {
namespace {

// A column with more texts holds names or remarks, and each code would be too rare to learn.
constexpr Index kMaxCategories = 64;
// Fewer steps than this could match by chance.
constexpr Index kFewestTellingSteps = 3;

// Whether `matches(before, row)` holds at every step of every series.
template <class Matches>
bool at_every_step(const RowSeries& series, const Matches& matches) {
  Index steps = 0;
  return series.at_every_step([&](Index before, Index row) {
    ++steps;
    return matches(before, row);
  }) && steps >= kFewestTellingSteps;
}

// Down the whole table or within each series, and backwards where the newest row is first.
bool counts_rows(const std::vector<double>& values, const RowSeries& series) {
  return std::ranges::any_of(std::array{1.0, -1.0}, [&](double step) {
    const auto differs = [&](double before, double value) { return value != before + step; };
    return (std::ssize(values) > kFewestTellingSteps && std::ranges::adjacent_find(values, differs) == values.end()) ||
           at_every_step(series, [&](Index before, Index row) { return !differs(values[before], values[row]); });
  });
}

// In any usual unit, and from any origin in each series.
bool repeats_time(const std::vector<double>& numbers, const std::vector<double>& times, const RowSeries& series) {
  if (std::ranges::adjacent_find(times, std::not_equal_to()) == times.end()) return false;
  const std::vector<double> dates = unpacked_dates(numbers);
  const std::vector<double>& values = dates.empty() ? numbers : dates;
  return std::ranges::any_of(std::array{1.0, 1e-3, 1e-6, 1e-9, 1e3, 60.0, 3600.0, kDaySeconds}, [&](double unit) {
    return at_every_step(series, [&](Index before, Index row) {
      constexpr double kRounding = 1e-3;  // of a step, for copies that were written with few digits
      const double step = times[row] - times[before];
      return std::abs((values[row] - values[before]) * unit - step) <= kRounding * std::abs(step);
    });
  });
}

}  // namespace

void convert_with_note(Table& table, const std::vector<std::size_t>& columns, std::vector<std::string>& notes) {
  std::vector<std::string> units;
  for (const std::size_t column : columns) {
    if (const std::string unit = table.convert_to_numbers(column); !unit.empty())
      units.push_back(message(table.columns[column].name, " (", unit, ")"));
  }
  if (!units.empty()) notes.push_back(message("read as numbers: ", join(units)));
}

std::vector<std::size_t> evident_channels(Table& table, const std::vector<bool>& claimed, const RowSeries& series,
                                          const std::vector<double>& times, std::vector<std::string>& notes) {
  std::vector<std::size_t> numeric;
  std::vector<std::size_t> others;
  std::vector<std::size_t> clocks;
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    const Column& column = table.columns[i];
    if (claimed[i] || (column.kind == CellKind::kGap && table.is_unnamed(i))) continue;
    if (!column.is_index) {
      (column.kind == CellKind::kNumber ? numeric : others).push_back(i);
    } else if (column.kind == CellKind::kNumber) {
      notes.push_back(message("left out as the names of the rows: ", column.name));
    }
  }
  convert_with_note(table, numeric, notes);
  std::vector<std::size_t> channels;
  for (const std::size_t column : numeric) {
    const std::vector<double>& values = table.columns[column].values;
    if (std::ranges::all_of(values, [](double value) { return std::isnan(value); })) {
      others.push_back(column);
    } else {
      (counts_rows(values, series) || repeats_time(values, times, series) ? clocks : channels).push_back(column);
    }
  }
  std::ranges::sort(others);
  if (channels.empty()) {
    require(!clocks.empty(), "no column of numbers is left to be a channel; name one with --channels");
    channels = {clocks.back()};
    clocks.pop_back();
  }
  if (!others.empty()) notes.push_back(message("left out as text, dates or empty: ", join(table.names_of(others))));
  if (!clocks.empty())
    notes.push_back(message("left out as row numbers or copies of the time: ", join(table.names_of(clocks))));
  return channels;
}

std::vector<double> category_codes(const Table& table, std::size_t column, std::vector<std::string>& texts,
                                   bool closed) {
  std::vector<double> codes(table.rows, std::numeric_limits<double>::quiet_NaN());
  table.for_each_cell(column, [&](Index row, std::string_view cell) {
    if (table.is_gap(cell)) return;
    const Index code = std::ranges::find(texts, cell) - texts.begin();
    codes[row] = static_cast<double>(code);
    if (code < std::ssize(texts)) return;
    if (closed)
      table.fail(row, column, message(quoted_cell(cell), " is none of the model's categories: ", join(texts)));
    if (code == kMaxCategories)
      table.fail(row, column,
                 message("a channel of text may have ", kMaxCategories, " categories, and ", quoted_cell(cell),
                         " is one more"));
    require_utf8(table, row, column, cell);
    texts.emplace_back(cell);
  });
  return codes;
}

void sort_categories(Records& records) {
  for (std::size_t column = 0; column < records.categories.size(); ++column) {
    std::vector<std::string>& texts = records.categories[column];
    if (std::ranges::is_sorted(texts)) continue;
    const std::vector<std::string> as_found = texts;
    std::ranges::sort(texts);
    std::vector<double> codes;
    for (const std::string& text : as_found)
      codes.push_back(static_cast<double>(std::ranges::find(texts, text) - texts.begin()));
    for (Record& record : records.records) {
      for (std::size_t i = column; i < record.values.size(); i += records.channels.size()) {
        if (!std::isnan(record.values[i])) record.values[i] = codes[static_cast<std::size_t>(record.values[i])];
      }
    }
  }
}

}  // namespace fusde

#include "table/layout.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <span>

#include <fusde/core/error.hpp>
#include <fusde/gan/table/amounts.hpp>
#include <fusde/gan/table/header.hpp>
#include <fusde/gan/table/text.hpp>

#include "table/header_names.hpp"
#include "table/sample.hpp"

namespace fusde::cli {
namespace {

bool is_double_spaced(SampleRows rows) {
  return 2 * std::ranges::count(rows, true, &StoredRow::after_blank) > std::ssize(rows);
}

// Aligned columns cut a title into cells as they do any line.
bool has_sentence(const StoredRow& row) {
  return std::ranges::any_of(row.cells, [](const std::string& cell) { return std::ranges::count(cell, ' ') > 3; });
}

bool has_suffix(std::string_view cell) {
  const std::optional<Amount> amount = split_amount(cell);
  return amount && !amount->suffix.empty();
}

bool repeats_a_name(const StoredRow& row) {
  return std::set<std::string_view>(row.cells.begin(), row.cells.end()).size() < row.cells.size();
}

class HeaderFinder {
 public:
  HeaderFinder(SampleRows rows, std::size_t width, const Splitting& splitting)
      : rows_(rows),
        aligned_(splitting.aligned),
        by_words_(aligned_ && splitting.extents.empty()),
        kinds_(width, CellKind::kGap),
        has_suffixes_(width) {
    for (std::size_t column = 0; column < width; ++column) {
      std::array<Index, 5> votes{};
      for (std::size_t row = rows.size() < 40 ? rows.size() / 2 : rows.size() / 4; row < rows.size(); ++row) {
        if (rows[row].cells.size() < width) continue;
        ++votes.at(static_cast<std::size_t>(kind_of(rows[row].cells[column])));
        if (has_suffix(rows[row].cells[column])) has_suffixes_[column] = true;
      }
      votes[0] = 0;
      // Text may mark the gaps of a column of numbers, however many they are.
      if (4 * votes[1] > votes[4]) votes[4] = 0;
      kinds_[column] = static_cast<CellKind>(std::ranges::max_element(votes) - votes.begin());
    }
  }

  const std::vector<CellKind>& kinds() const { return kinds_; }

  std::size_t values_in(const StoredRow& row) const { return count(row, is_value); }

  bool is_blank(const StoredRow& row) const {
    return count(row, [](CellKind kind) { return kind != CellKind::kGap; }) == 0;
  }

  // Full width, with values and no text where the later rows have values.
  bool is_data(const StoredRow& row) const {
    return row.cells.size() >= kinds_.size() && values_in(row) > 0 &&
           count(row, [](CellKind kind) { return kind == CellKind::kText; }) == 0 && !counts_columns(row) &&
           !lists_times(row);
  }

  // Of the rows above the data, the first that has the most wanted names, and then the most different names.
  const StoredRow* header(const std::vector<std::string>& wanted) const {
    const StoredRow* best = nullptr;
    std::pair<Index, std::size_t> best_merit{0, 0};
    bool is_apart = false;
    for (auto row = rows_.begin(); row != rows_.end() && !is_data(*row); ++row) {
      std::set<std::string> names;
      for (const std::string& cell : row->cells) names.insert(lowercase(cell));
      names.erase("");
      const std::pair merit{count_wanted(*row, wanted), names.size()};
      const bool has_names = merit.first > 0 || counts_columns(*row) || lists_times(*row) || values_in(*row) == 0 ||
                             (best == nullptr && names_the_dates(*row));
      // With one column, or words for cells, a title looks like a header, and the header is the later of the two.
      const bool follows_title = used_width() == 1 || (by_words_ && !gives_units(*row));
      // So it is where a blank line sets the title apart.
      is_apart = is_apart || (row->after_blank && !is_double_spaced(rows_));
      const bool replaces_title = is_apart && merit.first >= best_merit.first && merit.second + 1 >= best_merit.second;
      if (spans_table(*row) && has_names &&
          (merit > best_merit || (merit == best_merit && follows_title) || replaces_title)) {
        is_apart = false;
        best = &*row;
        best_merit = merit;
      }
    }
    return best;
  }

 private:
  bool is_short(const StoredRow& row) const { return row.cells.size() < used_width(); }

  // The other names may then be numbers, such as depths or tenors.
  bool names_the_dates(const StoredRow& row) const {
    return kinds_.front() == CellKind::kDate && row.cells.size() == kinds_.size() && &row != &rows_.back() &&
           is_data(*(&row + 1)) && kind_of(row.cells.front()) == CellKind::kText &&
           std::ranges::none_of(row.cells.front(), is_digit);
  }

  static bool gives_units(const StoredRow& row) {
    return std::ranges::any_of(row.cells, [](const std::string& cell) {
      return cell.find_first_of("([") == 0 || cell.find('/') != std::string::npos;
    });
  }

  // R leaves out the name of the first column, if that holds the names of the rows.
  bool spans_table(const StoredRow& row) const {
    const std::size_t filled = row.cells.size() - std::ranges::count(row.cells, "");
    if (2 * filled < used_width() || is_rule(row.views()) || (by_words_ && filled > kinds_.size())) return false;
    if (!is_short(row)) return !aligned_ || !has_sentence(row);
    const SampleRows below = rows_.subspan(&row - rows_.data() + 1);
    if (filled + 1 != kinds_.size() || below.empty() || below.front().after_blank || values_in(below.front()) == 0)
      return false;
    // One name over two columns may also be a title over a table with no header.
    const bool counts_from_one = below.front().cells.front() == "1" || below.front().cells.front() == "0";
    return filled > 1 || ((counts_from_one || kinds_.front() == CellKind::kText) && could_name_rows(below));
  }

  // The header of a wide table, which no other row is like.
  bool lists_times(const StoredRow& row) const {
    const auto is_like = [](const StoredRow& any) { return !columns_named_by_times(any.cells).empty(); };
    const auto is_unlike_header = [&](const StoredRow& other) { return other.cells == row.cells || !is_like(other); };
    return rows_.size() > 1 && is_like(row) && std::ranges::all_of(later_rows(rows_), is_unlike_header) &&
           rows_.back().cells != row.cells;
  }

  std::size_t used_width() const {
    return kinds_.rend() -
           std::find_if(kinds_.rbegin(), kinds_.rend(), [](CellKind kind) { return kind != CellKind::kGap; });
  }

  template <class Predicate>
  std::size_t count(const StoredRow& row, const Predicate& matches) const {
    std::size_t total = 0;
    for (std::size_t i = 0; i < std::min(row.cells.size(), kinds_.size()); ++i) {
      if (!is_value(kinds_[i])) continue;
      // Above plain numbers, 3 Mo and 90% are names.
      const bool is_name = !has_suffixes_[i] && kinds_[i] == CellKind::kNumber && has_suffix(row.cells[i]);
      if (matches(is_name ? CellKind::kText : kind_of(row.cells[i]))) ++total;
    }
    return total;
  }

  // The header that pandas gives unnamed columns: 0, 1, 2, ... above rows with fractions, after an unnamed index.
  bool counts_columns(const StoredRow& row) const {
    if (&row != &rows_.front() || rows_.size() < 2 || row.cells.size() < 2) return false;
    const std::size_t skip = row.cells[0].empty() ? 1 : 0;
    for (std::size_t i = skip; i < row.cells.size(); ++i) {
      if (row.cells[i] != std::to_string(i - skip)) return false;
    }
    return skip == 1 ? rows_[1].cells[0] == "0" : std::ranges::all_of(rows_[1].cells, [](const std::string& cell) {
      return cell.find('.') != std::string::npos;
    });
  }

  SampleRows rows_;
  bool aligned_;
  bool by_words_;
  std::vector<CellKind> kinds_;
  std::vector<bool> has_suffixes_;
};

// One column of 1,5 under its name would otherwise pass for two columns under a title.
bool splits_decimal_commas(SampleRows rows) {
  const auto digits = [](const std::string& cell) {
    return cell.find_first_not_of("-0123456789") == std::string::npos;
  };
  return std::all_of(rows.begin() + 1, rows.end(), [&](const StoredRow& row) {
    return row.cells.size() <= 2 && std::ranges::all_of(row.cells, digits);
  });
}

}  // namespace

Layout find_layout(std::string_view opening, std::optional<char> separator, const std::vector<std::string>& wanted,
                   const std::vector<std::string>& gap_texts) {
  Layout layout{.splitting = find_splitting(opening, separator)};
  std::vector<StoredRow> sample = sample_rows(opening, layout.splitting);
  require(!sample.empty(), "the file is empty");
  // A gap's text may also be the name of a column.
  for (StoredRow& row : std::span(sample).subspan(1)) {
    for (const std::string& text : gap_texts) std::ranges::replace(row.cells, text, "");
  }
  const SampleRows rows = first_table(sample, wanted);
  const std::size_t width = usual_width(later_rows(rows));
  const HeaderFinder finder(rows, width, layout.splitting);
  layout.kinds = finder.kinds();
  require(std::ranges::count(layout.kinds, CellKind::kNumber) > 0,
          rows.size() == 1 ? "there are no rows of data" : "no column holds numbers", "; line ", rows.back().line,
          " begins '", rows.back().cells.front().substr(0, 60), "'");

  const StoredRow* header = finder.header(wanted);
  const bool may_be_one_column = !separator && layout.splitting.separator == ',' && width == 2 &&
                                 (header == nullptr || (header->cells.size() == 1 && !opening.starts_with('"')));
  require(
      !may_be_one_column || !splits_decimal_commas(rows),
      "this may be one column with decimal commas, or two of whole numbers; give --separator ';' or --separator ','");
  // A lower level of the header may be numbers, such as years, but it has no date.
  const bool may_have_levels = header != nullptr && repeats_a_name(*header) && layout.kinds.front() == CellKind::kDate;
  const auto first = std::find_if(
      rows.begin() + (header != nullptr ? header - rows.data() + 1 : 0), rows.end(), [&](const StoredRow& row) {
        return finder.values_in(row) > 0 && (header != nullptr || row.cells.size() >= width) &&
               !(may_have_levels && row.cells.front().empty());
      });
  require(first != rows.end(), "there are no rows of data");
  const Index header_line = header != nullptr ? header->line : 0;
  // Rows of nothing but gaps are data, so that the first window starts where the file does, unless they lack a time.
  auto start = first;
  const bool has_times =
      std::ranges::any_of(layout.kinds, [](CellKind kind) { return is_value(kind) && kind != CellKind::kNumber; });
  while (!has_times && start != rows.begin() && (start - 1)->line > header_line && !is_rule((start - 1)->views()) &&
         (start - 1)->cells.size() >= width && finder.is_blank(*(start - 1))) {
    --start;
  }
  layout.first_data_line = start->line;
  const SampleRows data(start, rows.end());
  name_columns(layout, {rows.begin(), start}, header, data, wanted);
  layout.is_double_spaced = is_double_spaced(data);
  for (const StoredRow& row : data) {
    for (const std::string& cell : row.cells) {
      if (const std::optional<Amount> amount = split_amount(cell)) layout.decimals.add(amount->number);
    }
  }
  return layout;
}

}  // namespace fusde::cli

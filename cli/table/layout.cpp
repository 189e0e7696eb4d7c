#include "table/layout.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <span>

#include <fusde/core/error.hpp>

#include <fusde/gan/table/text.hpp>
#include "table/csv_rows.hpp"

namespace fusde::cli {
namespace {

constexpr std::size_t kSampleRows = 400;

struct Row {
  Index line;
  std::vector<std::string> cells;
};

std::vector<Row> sample_rows(std::string_view opening, char separator) {
  std::vector<Row> rows;
  split_rows(opening, separator, [&](Index line, std::span<const std::string_view> cells) {
    if (rows.size() < kSampleRows) rows.push_back({line, {cells.begin(), cells.end()}});
  });
  return rows;
}

// The commonest number of cells, and the wider on a tie.
std::size_t usual_width(std::span<const Row> rows) {
  std::map<std::size_t, std::size_t, std::greater<>> counts;
  for (const Row& row : rows) ++counts[row.cells.size()];
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

// Titles come first, so the later rows are the ones to go by. Commas are tried last, since they occur inside numbers.
char guess_separator(std::string_view opening) {
  for (const char separator : {'\t', ';', '|'}) {
    const std::vector<Row> rows = sample_rows(opening, separator);
    if (rows.empty()) continue;
    const std::span<const Row> later = std::span(rows).subspan(rows.size() / 2);
    const auto has_number = [](const Row& row) { return std::ranges::any_of(row.cells, is_number); };
    if (usual_width(later) > 1 && std::ranges::any_of(later, has_number)) return separator;
  }
  return ',';
}

bool is_value(CellKind kind) { return kind != CellKind::kGap && kind != CellKind::kText; }

class HeaderFinder {
 public:
  HeaderFinder(const std::vector<Row>& rows, std::size_t width) : rows_(rows), kinds_(width, CellKind::kGap) {
    for (std::size_t column = 0; column < width; ++column) {
      std::array<Index, 5> votes{};
      for (std::size_t row = rows.size() < 40 ? rows.size() / 2 : rows.size() / 4; row < rows.size(); ++row) {
        if (rows[row].cells.size() >= width) ++votes.at(static_cast<std::size_t>(kind_of(rows[row].cells[column])));
      }
      votes[0] = 0;
      kinds_[column] = static_cast<CellKind>(std::ranges::max_element(votes) - votes.begin());
    }
  }

  const std::vector<CellKind>& kinds() const { return kinds_; }

  std::size_t values_in(const Row& row) const { return count(row, is_value); }

  bool is_blank(const Row& row) const {
    return count(row, [](CellKind kind) { return kind != CellKind::kGap; }) == 0;
  }

  // Full width, with values and no text where the later rows have values.
  bool is_data(const Row& row) const {
    return row.cells.size() >= kinds_.size() && values_in(row) > 0 && !counts_columns(row) &&
           count(row, [](CellKind kind) { return kind == CellKind::kText; }) == 0;
  }

  // Of the rows above the data, the first that has the most wanted names, and then the most different names.
  const Row* header(const std::vector<std::string>& wanted) const {
    const Row* best = nullptr;
    std::pair<Index, std::size_t> best_merit{0, 0};
    for (auto row = rows_.begin(); row != rows_.end() && !is_data(*row); ++row) {
      std::set<std::string> names;
      for (const std::string& cell : row->cells) names.insert(lowercase(cell));
      names.erase("");
      const Index matches = std::ranges::count_if(
          wanted, [&](const std::string& name) { return names.contains(lowercase(trimmed(name))); });
      const bool wide_enough = row->cells.size() >= used_width() && 2 * names.size() >= used_width();
      const bool has_names = matches > 0 || counts_columns(*row) || values_in(*row) == 0;
      // With one column, a title looks like a header, and the header is the later of the two.
      const std::pair merit{matches, names.size()};
      if (wide_enough && has_names && (merit > best_merit || (merit == best_merit && used_width() == 1))) {
        best = &*row;
        best_merit = merit;
      }
    }
    return best;
  }

 private:
  std::size_t used_width() const {
    return kinds_.rend() -
           std::find_if(kinds_.rbegin(), kinds_.rend(), [](CellKind kind) { return kind != CellKind::kGap; });
  }

  template <class Predicate>
  std::size_t count(const Row& row, const Predicate& matches) const {
    std::size_t total = 0;
    for (std::size_t i = 0; i < std::min(row.cells.size(), kinds_.size()); ++i) {
      if (is_value(kinds_[i]) && matches(kind_of(row.cells[i]))) ++total;
    }
    return total;
  }

  // The header that pandas gives unnamed columns: 0, 1, 2, ... above rows with fractions, after an unnamed index.
  bool counts_columns(const Row& row) const {
    if (&row != &rows_.front() || rows_.size() < 2 || row.cells.size() < 2) return false;
    const std::size_t skip = row.cells[0].empty() ? 1 : 0;
    for (std::size_t i = skip; i < row.cells.size(); ++i) {
      if (row.cells[i] != std::to_string(i - skip)) return false;
    }
    return skip == 1 ? rows_[1].cells[0] == "0" : std::ranges::all_of(rows_[1].cells, [](const std::string& cell) {
      return cell.find('.') != std::string::npos;
    });
  }

  const std::vector<Row>& rows_;
  std::vector<CellKind> kinds_;
};

// One column of 1,5 under its name would otherwise pass for two columns under a title.
bool splits_decimal_commas(const std::vector<Row>& rows) {
  const auto digits = [](const std::string& cell) {
    return cell.find_first_not_of("-0123456789") == std::string::npos;
  };
  return std::all_of(rows.begin() + 1, rows.end(),
                     [&](const Row& row) { return row.cells.size() <= 2 && std::ranges::all_of(row.cells, digits); });
}

}  // namespace

Layout find_layout(std::string_view opening, std::optional<char> separator, const std::vector<std::string>& wanted) {
  Layout layout{.separator = separator ? *separator : guess_separator(opening)};
  const std::vector<Row> rows = sample_rows(opening, layout.separator);
  require(!rows.empty(), "the file is empty");
  const std::size_t width = usual_width(std::span(rows).subspan(rows.size() / 2));
  const HeaderFinder finder(rows, width);
  layout.kinds = finder.kinds();
  require(std::ranges::count(layout.kinds, CellKind::kNumber) > 0,
          rows.size() == 1 ? "there are no rows of data" : "no column holds numbers", "; line ", rows.back().line,
          " begins '", rows.back().cells.front().substr(0, 60), "'");

  const Row* header = finder.header(wanted);
  require(
      header != nullptr || separator || layout.separator != ',' || width != 2 || !splits_decimal_commas(rows),
      "this may be one column with decimal commas, or two of whole numbers; give --separator ';' or --separator ','");
  const auto first = std::find_if(
      rows.begin() + (header != nullptr ? header - rows.data() + 1 : 0), rows.end(),
      [&](const Row& row) { return finder.values_in(row) > 0 && (header != nullptr || row.cells.size() >= width); });
  require(first != rows.end(), "there are no rows of data");
  layout.header_line = header != nullptr ? header->line : 0;
  // Rows of nothing but gaps are data, so that the first window starts where the file does.
  auto start = first;
  while (start != rows.begin() && (start - 1)->line > layout.header_line && (start - 1)->cells.size() >= width &&
         finder.is_blank(*(start - 1))) {
    --start;
  }
  layout.first_data_line = start->line;
  for (std::size_t i = 0; i < width; ++i) {
    const bool named = header != nullptr && i < header->cells.size() && !header->cells[i].empty();
    layout.names.push_back(named ? header->cells[i] : std::to_string(i + 1));
  }
  for (auto row = first; row != rows.end(); ++row) {
    for (const std::string& cell : row->cells) layout.decimals.add(cell);
  }
  return layout;
}

}  // namespace fusde::cli

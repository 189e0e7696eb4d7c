// What a cell holds, and what a column does.
#include <algorithm>
#include <array>
#include <set>

#include <fusde/gan/table/amounts.hpp>
#include <fusde/gan/table/numbers.hpp>
#include <fusde/gan/table/table.hpp>
#include <fusde/gan/table/text.hpp>

namespace fusde {
namespace {

// Enough that a few bad cells cannot outvote the rest, so they are refused by line instead of hiding their column.
constexpr Index kVotingCells = 1000;
// So few different texts among more different numbers mark gaps, however often they occur.
constexpr std::size_t kMostMarkers = 2;
constexpr std::size_t kFewestMeasurements = 8;
// More different words after a column's numbers are not units, but streets or the like.
constexpr std::size_t kMostUnits = 4;

// Such as 12A, or 3M.
bool looks_like_code(std::string_view cell) {
  const std::size_t digits = cell.find_first_not_of("0123456789");
  return digits > 0 && digits != std::string_view::npos && std::ranges::all_of(cell.substr(digits), is_letter);
}

// Such as <0.5, or 12.5*.
bool is_qualified_number(std::string_view cell) {
  const std::size_t first = cell.find_first_not_of("<>=~ ");
  return first != std::string_view::npos && is_number(cell.substr(first, cell.find_last_not_of("*+ ") + 1 - first));
}

class KindVote {
 public:
  void add(std::string_view cell) {
    CellKind kind = kind_of(cell);
    if (kind == CellKind::kText && is_qualified_number(cell)) kind = CellKind::kNumber;
    if (kind != CellKind::kGap) ++votes_of(kind);
    if (kind == CellKind::kText) texts_.insert(cell);
    if (kind != CellKind::kNumber) return;
    numbers_.insert(cell);
    if (const std::optional<Amount> amount = split_amount(cell);
        amount && amount->spaced && amount->power_of_ten() == 0)
      words_.insert(amount->suffix);
  }

  CellKind verdict() {
    const auto codes = std::ranges::count_if(texts_, looks_like_code);
    if (codes > 0 && std::ranges::all_of(numbers_, looks_like_code)) return CellKind::kText;  // 3M, 6M and 10Y
    if (words_.size() > kMostUnits) return CellKind::kText;
    if (texts_.size() <= kMostMarkers && numbers_.size() >= kFewestMeasurements) votes_of(CellKind::kText) = 0;
    return static_cast<CellKind>(std::ranges::max_element(votes_) - votes_.begin());
  }

 private:
  Index& votes_of(CellKind kind) { return votes_.at(static_cast<std::size_t>(kind)); }

  std::array<Index, 5> votes_{};
  std::set<std::string_view> texts_;
  std::set<std::string_view> numbers_;
  std::set<std::string_view> words_;  // after numbers
};

}  // namespace

CellKind kind_of(std::string_view cell) {
  if (is_gap(cell) || is_filler(cell)) return CellKind::kGap;
  if (is_number(cell) || parse_flag(cell)) return CellKind::kNumber;
  if (is_date(cell)) return CellKind::kDate;
  if (parse_clock(cell)) return CellKind::kTimeOfDay;
  return split_amount(cell) ? CellKind::kNumber : CellKind::kText;
}

CellKind Table::kind_of_cells(std::size_t column) const {
  Index filled = 0;
  for_each_text(column, [&](Index /*row*/, std::string_view cell) { filled += is_gap(cell) ? 0 : 1; });
  // The voters are spread down the column, which may begin unlike the rest.
  const Index spacing = 1 + filled / kVotingCells;
  KindVote vote;
  Index seen = 0;
  bool only_fillers = filled > 0;
  for_each_text(column, [&](Index /*row*/, std::string_view cell) {
    if (is_gap(cell) || is_filler(cell)) return;
    only_fillers = false;
    if (seen++ % spacing == 0) vote.add(cell);
  });
  return only_fillers ? CellKind::kText : vote.verdict();
}

void Table::classify() {
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].values.empty() && !columns[i].text.empty()) columns[i].kind = kind_of_cells(i);
  }
}

}  // namespace fusde

// A few values or moves that lie far beyond all the others are typing errors or stock splits.
#include <functional>
#include <utility>

#include "observations.hpp"

namespace fusde {
namespace {

// The largest of a tail as heavy as Pareto's with index 3 lies this far beyond the next once in 200 tables.
constexpr double kOutlyingRanges = 5;
// A 2-for-1 split is some 50 typical moves, and the worst real crashes are under four times the next worst day.
constexpr double kOutlyingMoves = 4;
constexpr double kOutlyingTypicalMoves = 40;
constexpr Index kFewestRows = 50;

// The `count` greatest, in falling order.
std::vector<double> greatest(std::span<const double> values, Index count, double sign) {
  std::vector<double> heap;
  for (const double value : values) {
    if (std::isnan(value) || (std::ssize(heap) == count && sign * value <= heap.front())) continue;
    heap.push_back(sign * value);
    std::ranges::push_heap(heap, std::greater());
    if (std::ssize(heap) <= count) continue;
    std::ranges::pop_heap(heap, std::greater());
    heap.pop_back();
  }
  std::ranges::sort(heap, std::greater());
  return heap;
}

// One digit tells little of the rows on either side.
double round_between(double low, double high) {
  const double unit = std::pow(10, std::floor(std::log10((high - low) / 2)));
  return unit * std::round((low + high) / 2 / unit);
}

}  // namespace

Index take_out_outliers(Channel& channel, Observations& column) {
  const Index rows = std::ranges::count_if(column.values, [](double value) { return !std::isnan(value); });
  if (rows < kFewestRows) return 0;
  const Index most = allowed_exceptions(rows);
  const std::array ends{greatest(column.values, most + 1, 1), greatest(column.values, most + 1, -1)};
  std::array limits{HUGE_VAL, HUGE_VAL};
  for (const int side : {0, 1}) {
    const std::vector<double>& end = ends.at(side);
    for (Index count = 1; count <= most; ++count) {
      const double range = end[count] + ends.at(1 - side)[most];
      // Two events in a column of zeros are a rare flag.
      if (end[count - 1] - end[count] > kOutlyingRanges * range && (range > 0 || count == 1))
        limits.at(side) = round_between(end[count], end[count - 1]);
    }
  }
  channel.outliers_above = limits[0];
  channel.outliers_below = -limits[1];
  const auto is_outlier = [&](double value) { return value > limits[0] || -value > limits[1]; };
  const Index outliers = std::ranges::count_if(column.values, is_outlier);
  std::ranges::replace_if(column.values, is_outlier, NAN);
  return outliers;
}

std::vector<Index> find_jumps(Channel& channel, const Observations& warped) {
  std::vector<double> sizes;
  double total = 0;
  warped.for_each_move([&](Index, double before, double after) {
    if (after != before) total += sizes.emplace_back(std::abs(after - before));
  });
  if (std::ssize(sizes) < kFewestRows) return {};
  // A typing error makes two moves.
  const std::vector<double> longest = greatest(sizes, 2 * allowed_exceptions(std::ssize(sizes)) + 1, 1);
  for (std::size_t count = 1; count < longest.size(); ++count) {
    total -= longest[count - 1];
    if (longest[count - 1] >
        std::max(kOutlyingMoves * longest[count], kOutlyingTypicalMoves * total / static_cast<double>(sizes.size())))
      channel.outlying_move = round_between(longest[count], longest[count - 1]);
  }
  std::vector<Index> places;
  double before = NAN;
  for (Index place = 0; std::isfinite(channel.outlying_move) && place < std::ssize(warped.values); ++place) {
    if (place % warped.points == 0) before = NAN;
    const double value = warped.values[place];
    if (!std::isnan(value) && std::abs(value - std::exchange(before, value)) > channel.outlying_move)
      places.push_back(place);
  }
  return places;
}

}  // namespace fusde

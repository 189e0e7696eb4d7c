#include "comparison.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace fusde {
namespace {

constexpr Index kMaxBlocks = 512;   // more would cost time, and sharpen no band
constexpr Index kBlockWindows = 4;  // so that most of a block's rows are in no other

bool continues(const Dataset& samples, Index path, Index shift) {
  const auto rest = samples.values_of(path).subspan(shift * samples.channel_count());
  return std::ranges::equal(rest, samples.values_of(path + 1).first(rest.size()),
                            [](double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); });
}

// How many of a path's values come before the rows of gaps at its end.
Index values_before_end(const Dataset& paths, Index path) {
  const auto values = paths.values_of(path);
  Index count = std::ssize(values);
  while (count > 0 && std::isnan(values[count - 1])) --count;
  return (count + paths.channel_count() - 1) / paths.channel_count() * paths.channel_count();
}

}  // namespace

Blocks blocks_of_real(const Dataset& paths) {
  const Index rows = paths.first_rows.empty() ? 0 : *std::ranges::max_element(paths.first_rows);
  const Index length = std::max(kBlockWindows * paths.points(), rows / kMaxBlocks);
  // Windows from the same stretch of time go together, unless the series are too short to have several stretches.
  const bool by_time = rows >= 4 * length || (rows > 0 && std::ranges::is_sorted(paths.first_rows));
  Blocks blocks;
  std::map<Index, Index> numbers;
  Index key = 0;
  for (Index path = 0; path < paths.paths(); ++path) {
    const Index shift = rows > 0 && path > 0 ? paths.first_rows[path] - paths.first_rows[path - 1] : 0;
    const bool overlaps = shift > 0 && shift < paths.points();
    if (by_time) {
      key = paths.first_rows[path] / length;
    } else if (!overlaps) {
      key = path * kMaxBlocks / paths.paths();
    }
    blocks.of_path.push_back(numbers.try_emplace(key, std::ssize(numbers)).first->second);
    blocks.separate_paths += overlaps ? static_cast<double>(shift) / static_cast<double>(paths.points()) : 1;
  }
  blocks.count = std::ssize(numbers);
  return blocks;
}

Blocks blocks_of_generated(const Dataset& paths, Index shift) {
  const Index run = shift == 0 ? 1 : kBlockWindows * paths.points() / shift;
  Blocks blocks{.count = std::min(kMaxBlocks, (paths.paths() + run - 1) / run),
                .separate_paths = static_cast<double>(paths.paths())};
  if (shift > 0) blocks.separate_paths *= static_cast<double>(shift) / static_cast<double>(paths.points());
  for (Index path = 0; path < paths.paths(); ++path) blocks.of_path.push_back(path / run % kMaxBlocks);
  return blocks;
}

Index shift_between(const Dataset& samples) {
  // Most pairs must overlap, since a few may by chance, as dry spells do. Thinning makes their shifts differ.
  constexpr Index kPairs = 33;
  std::vector<double> shifts;
  for (Index i = 0; i < kPairs; ++i) {
    Index shift = 1;
    while (shift < samples.points() && !continues(samples, i * (samples.paths() - 1) / kPairs, shift)) ++shift;
    shifts.push_back(static_cast<double>(shift));
  }
  return std::llround(quantile_of(shifts, 0.5)) % samples.points();
}

Side::Side(Dataset paths, Blocks blocks) : data_(std::move(paths)), blocks_(std::move(blocks)) {
  const Index width = data_.channel_count();
  const Index rows = data_.paths() * data_.points();
  by_channel_.resize(rows * width);
  for (Index row = 0; row < rows; ++row) {
    for (Index c = 0; c < width; ++c) by_channel_[c * rows + row] = data_.values[row * width + c];
  }
}

std::vector<double> Side::moves(Index channel) const {
  std::vector<double> result;
  for (Index path = 0; path < data_.paths(); ++path) {
    const auto values = series(path, channel);
    for (std::size_t i = 1; i < values.size(); ++i) {
      if (const double move = values[i] - values[i - 1]; !std::isnan(move)) result.push_back(move);
    }
  }
  return result;
}

Dataset with_gaps_of(const Dataset& real, Dataset generated) {
  const Index size = real.path_size();
  bool own_gaps = false;
  bool own_ends = false;
  for (Index path = 0; path < generated.paths(); ++path) {
    const auto values = generated.values_of(path).first(values_before_end(generated, path));
    own_ends = own_ends || std::ssize(values) < size;
    own_gaps = own_gaps || std::ranges::any_of(values, [](double value) { return std::isnan(value); });
  }
  for (Index path = 0; path < generated.paths(); ++path) {
    const Index twin = twin_of(path, generated.paths(), real.paths());
    const Index end = values_before_end(real, twin);
    const auto values = real.values_of(twin);
    for (Index i = own_gaps ? end : 0; i < (own_ends ? end : size); ++i) {
      if (std::isnan(values[i])) generated.values[path * size + i] = kNoValue;
    }
  }
  return generated;
}

double quantile_of(std::span<double> values, double level) {
  if (values.empty()) return kNoValue;
  const auto place = values.begin() + std::llround(level * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

}  // namespace fusde

#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "units.hpp"

namespace fusde {

inline constexpr double kNoValue = std::numeric_limits<double>::quiet_NaN();
inline constexpr std::array<double, 5> kHorizonFractions{0.1, 0.3, 0.5, 0.7, 0.9};

/// How some paths depend on each other. Those in one block may, so they are left out and resampled together.
struct Blocks {
  std::vector<Index> of_path;
  Index count = 0;
  double separate_paths = 0;  ///< How many would hold the same rows without overlapping.
};

Blocks blocks_of_real(const Dataset& paths);
/// Runs of neighbours, dealt out in turn so that each block has all labels. Each path is `shift` rows after the last.
Blocks blocks_of_generated(const Dataset& paths, Index shift);
/// Samples may be windows of one series too. Gives the rows from each to the next, or 0 if they do not overlap.
Index shift_between(const Dataset& samples);

/// The real or the generated paths.
class Side {
 public:
  /// The paths must not be views.
  Side(Dataset paths, Blocks blocks);

  const Dataset& data() const { return data_; }
  const Blocks& blocks() const { return blocks_; }
  std::span<const double> series(Index path, Index channel) const {
    return std::span(by_channel_)
        .subspan((channel * std::ssize(blocks_.of_path) + path) * data_.points(), data_.points());
  }
  /// The increments that do not touch a gap.
  std::vector<double> moves(Index channel) const;

 private:
  Dataset data_;
  Blocks blocks_;
  std::vector<double> by_channel_;  // statistics read one or two channels at a time
};

/// Both sides in the same units.
struct Comparison {
  Side real;
  Side generated;
  Units units;
  std::vector<double> rounding;  ///< For each channel: values this close are ties.

  Index point_at(double fraction) const {
    return std::llround(fraction * static_cast<double>(real.data().points() - 1));
  }
  Index fewest_blocks() const { return std::min(real.blocks().count, generated.blocks().count); }
};

/// The real path whose label, conditions, history and gaps a generated one gets.
inline Index twin_of(Index generated_path, Index generated_paths, Index real_paths) {
  return generated_path * real_paths / generated_paths;
}

/// Gives the generated paths their twins' gaps and ends, unless they have their own.
Dataset with_gaps_of(const Dataset& real, Dataset generated);

/// Reorders the values. NaN if there are none.
double quantile_of(std::span<double> values, double level);

}  // namespace fusde

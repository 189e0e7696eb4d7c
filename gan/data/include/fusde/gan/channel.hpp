#pragma once

#include <array>
#include <cmath>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <fusde/gan/bands.hpp>

namespace fusde {

/// What makes a channel smooth and unbounded. The logarithm suits prices, which move in proportion to their level.
/// Elsewhere its inverse would blow up the upper tail, so kSoftplus is logarithmic below a knee and linear above:
/// log(exp(x / knee) - 1).
enum class Warp { kNone, kLog, kSoftplus, kBands };
inline constexpr std::array<std::string_view, 4> kWarpNames{"none", "log", "softplus", "bands"};

/// A related channel is modelled by its gap from the largest of some others (kAbove), from the smallest (kBelow), or
/// from one that it stays near on either side (kFollows).
enum class Relation { kNone, kCopy, kAbove, kBelow, kFollows };
inline constexpr std::array<std::string_view, 5> kRelationNames{"none", "copy", "above", "below", "follows"};

enum class Direction { kNone, kRising, kFalling };
inline constexpr std::array<std::string_view, 3> kDirectionNames{"none", "rising", "falling"};

struct Scaling {
  double shift = 0;
  double scale = 1;
  double start = 0;
};

/// How one channel is modelled, and the rules that its samples keep. Its own value is its value or, if it is related,
/// its gap. The networks see `(warp(own) - shift) / scale`. An anchored channel is measured from its path's first
/// value instead of from `shift`.
struct Channel {
  std::string name;
  Warp warp = Warp::kNone;
  double knee = 1;
  bool anchored = false;
  double shift = 0;
  double scale = 1;  ///< Zero for a channel that the networks do not model.
  double start = 0;  ///< Where an anchored channel's samples begin.
  Bands bands;
  std::vector<Scaling> by_label;  ///< If given, in place of the three above.
  /// Of an anchored channel that often stays where it is: the networks' moves are this much longer than the samples'.
  double stickiness = 0;

  double lower = -HUGE_VAL;
  double upper = HUGE_VAL;
  bool sign_by_chance = false;  ///< The data keeps to its side of zero, but more of it might not.
  double step = 0;              ///< Values are multiples of this, unless it is zero.
  bool fixed = false;           ///< Within a path.
  Direction direction = Direction::kNone;

  Relation relation = Relation::kNone;
  std::vector<Index> others;
  bool by_ratio = false;  ///< The gap is between logarithms.
  bool strict = false;    ///< The gap is never zero.

  /// Training takes values outside these as gaps, and leaves out longer moves of the warped value.
  double outliers_below = -HUGE_VAL;
  double outliers_above = HUGE_VAL;
  double outlying_move = HUGE_VAL;
  double outlying_gap = HUGE_VAL;  ///< The same, for the size of a related channel's gap.

  /// A negative label is none.
  Scaling scaling(Index label) const {
    return label < 0 || by_label.empty() ? Scaling{shift, scale, start} : by_label[label];
  }
  /// `lower`, or more if the warp cannot reach that.
  double least() const;
  /// Whether a history may hold this value.
  bool takes(double value) const;
  /// NaN for a gap, and for a value that has no logarithm.
  double warped(double own) const;
  /// Near this value, of a channel with no warp or the logarithm.
  double warped_half_step(double value) const { return step / 2 / (warp == Warp::kLog ? value : 1); }
};

/// `row` has a value for each channel.
double own_value(std::span<const Channel> channels, Index channel, std::span<const double> row);

/// Each channel comes after those that it is related to. Throws if there is no such order.
std::vector<Index> decoding_order(std::span<const Channel> channels);

/// The channel that a related one is in the end measured from.
const Channel& root_of(std::span<const Channel> channels, Index channel);

}  // namespace fusde

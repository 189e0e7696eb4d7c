#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include <fusde/gan/dataset.hpp>

namespace fusde {

/// What keeps a channel positive. The logarithm suits prices, which move in proportion to their level. Elsewhere its
/// inverse would blow up the upper tail, so kSoftplus is logarithmic below a knee and linear above: log(exp(x / knee) -
/// 1).
enum class Warp { kNone, kLog, kSoftplus };
inline constexpr std::array<std::string_view, 3> kWarpNames{"none", "log", "softplus"};

/// How one channel is modelled: the networks see `(warp(x) - shift) / scale`. An anchored channel is measured from its
/// path's first value instead of from `shift`.
struct ChannelScaling {
  std::string name;
  Warp warp = Warp::kNone;
  double knee = 1;
  bool anchored = false;
  double shift = 0;
  double scale = 1;  ///< Zero for a channel that never changes.
  double start = 0;  ///< Where an anchored channel's samples begin, in the data's units.

  /// `first` is the path's first value. Only anchored channels use it.
  double to_model(double value, double first) const;
  double to_data(double value, double first) const;
  /// The same in float32, without letting a positive channel round to zero.
  float to_sample(float value, double first) const;
  /// The same in place, for every `stride`th value less `anchor`.
  void to_samples(std::span<float> values, Index stride, float anchor, double first) const;
};

/// kAuto anchors a channel whose paths all start at one value, or whose windows' levels differ far more than they move.
/// It keeps a strictly positive channel positive: by the logarithm if it is anchored, and by the softplus otherwise.
enum class Transform { kAuto, kNone, kLog, kRelative, kLogRelative };
inline constexpr std::array<std::string_view, 5> kTransformNames{"auto", "none", "log", "relative", "log-relative"};

std::vector<ChannelScaling> choose_scaling(const Dataset& data, Transform transform = Transform::kAuto);

/// Writes each channel's start. `given` has one for each anchored channel, or is empty for the channels' own.
void choose_starts(const std::vector<ChannelScaling>& channels, std::span<const double> given,
                   std::span<double> starts);

/// The same paths in the networks' units.
Dataset scaled(Dataset data, const std::vector<ChannelScaling>& scaling);

/// A path's first value in one channel that is not a gap; NaN if there is none.
double first_value(const Dataset& data, Index path, Index channel);

}  // namespace fusde

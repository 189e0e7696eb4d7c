#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include <fusde/gan/dataset.hpp>

namespace fusde {

/// How one channel is modelled. The networks see `(g(x) - shift) / scale`, where g is the logarithm or nothing. An
/// anchored channel is measured from its path's first value instead of from `shift`.
struct ChannelScaling {
  std::string name;
  bool logarithm = false;
  bool anchored = false;
  double shift = 0;
  double scale = 1;  ///< Zero for a channel that never changes.
  double start = 0;  ///< Where an anchored channel's samples begin, in the data's units.

  /// `first` is the path's first value. Only anchored channels use it.
  double to_model(double value, double first) const;
  double to_data(double value, double first) const;
};

/// kAuto takes logarithms of strictly positive channels, and anchors a channel whose paths all start at one value or
/// whose windows' levels differ far more than they move.
enum class Transform { kAuto, kNone, kLog, kRelative, kLogRelative };
inline constexpr std::array<std::string_view, 5> kTransformNames{"auto", "none", "log", "relative", "log-relative"};

std::vector<ChannelScaling> choose_scaling(const Dataset& data, Transform transform = Transform::kAuto);

/// The same paths in the networks' units.
Dataset scaled(Dataset data, const std::vector<ChannelScaling>& scaling);

/// A path's first value in one channel that is not a gap; NaN if there is none.
double first_value(const Dataset& data, Index path, Index channel);

}  // namespace fusde

#pragma once

#include <span>
#include <string>
#include <vector>

#include <fusde/gan/scaling.hpp>

namespace fusde {

/// What the networks are told of a path besides its label: real-valued conditions, and a summary of the points before
/// it. docs/formats.md defines the features.
struct Conditioning {
  std::vector<std::string> names;  ///< Of the real-valued conditions.
  Index context = 0;               ///< Points of history.
  std::vector<double> shifts;      ///< The networks see `(feature - shift) * gain`, held within a few units.
  std::vector<double> gains;

  Index size() const { return std::ssize(shifts); }
  /// What `size` must be.
  Index feature_count(Index channels) const;

  /// Writes `feature_count` numbers, NaN where unknown. `history` is [context or more, channels], oldest first.
  void measure(std::span<const ChannelScaling> channels, std::span<const double> conditions,
               std::span<const double> history, std::span<double> features) const;
  float input(Index feature, double value) const;

  /// Checks what a caller gave, and writes the networks' inputs and, from a history, each channel's start. `features`
  /// is room for `size` numbers. It allocates nothing.
  void encode(std::span<const ChannelScaling> channels, std::span<const double> conditions,
              std::span<const double> history, std::span<double> features, std::span<float> inputs,
              std::span<double> starts) const;
};

/// One channel's last value that is not a gap, in [points, channels]; NaN if there is none.
double last_value(std::span<const double> points, Index channels, Index channel);

}  // namespace fusde

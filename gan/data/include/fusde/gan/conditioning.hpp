#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include <fusde/gan/channel.hpp>
#include <fusde/gan/dataset.hpp>

namespace fusde {

/// What the networks are told of a path besides its label: real-valued conditions, and a summary of the points before
/// it. docs/formats.md defines the features.
struct Conditioning {
  std::vector<std::string> names;  ///< Of the real-valued conditions.
  Index context = 0;               ///< Points of history.
  std::vector<double> shifts;      ///< The networks see `(feature - shift) * gain`, held within kInputBound.
  std::vector<double> gains;
  std::vector<std::array<double, 2>> ranges;  ///< Of each condition in training, rounded outwards. It may be empty.

  static constexpr double kInputBound = 5;

  /// The level of a channel that is `wandering`, as a price is, would only tell the networks the date.
  static Conditioning fit(std::span<const Channel> channels, const Dataset& data, std::span<const Index> train,
                          const std::vector<bool>& wandering);

  Index size() const { return std::ssize(shifts); }
  /// What `size` must be.
  Index feature_count(Index channels) const;

  /// Writes `feature_count` numbers, NaN where unknown. `history` is [context or more, channels], oldest first.
  void measure(std::span<const Channel> channels, std::span<const double> conditions, std::span<const double> history,
               std::span<double> features) const;
  float input(Index feature, double value) const;
  /// The values of a condition that the networks can be given.
  std::array<double, 2> limits(Index condition) const;

  /// Checks what a caller gave, and writes the networks' inputs and, from a history, each channel's own start. Without
  /// `conditions`, their inputs are zero. `features` is room for `size` numbers. It allocates nothing.
  void encode(std::span<const Channel> channels, std::span<const double> conditions, std::span<const double> history,
              std::span<double> features, std::span<float> inputs, std::span<double> starts) const;
};

/// One channel's last value that is not a gap, in [points, channels]; NaN if there is none.
double last_value(std::span<const double> points, Index channels, Index channel);
double last_own_value(std::span<const Channel> channels, Index channel, std::span<const double> points);

}  // namespace fusde

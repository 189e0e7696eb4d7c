// Turns one channel's run of observations, with NaN for gaps, into a path that a diffusion could have taken.
#pragma once

#include <span>

#include <fusde/core/philox.hpp>
#include <fusde/gan/channel.hpp>

namespace fusde {

/// From own values to warped ones, with outlying moves closed up and the others lengthened by the stickiness.
void warp_moves(const Channel& channel, double scale, Seed seed, std::span<double> values);

/// Draws levels within the values' bands. Independent draws would be far rougher than the data, so these are of a
/// Gaussian autoregression, given that it stays in the bands.
class BandDrawer {
 public:
  explicit BandDrawer(const Channel& channel);

  /// Every run must be observed before the first is drawn.
  void observe(std::span<const double> values);
  /// From own values to levels.
  void draw(Seed seed, std::span<double> values) const;

 private:
  double memory() const;

  const Channel& channel_;
  double reach_;
  double threshold_ = HUGE_VAL;  ///< The edge of a band that is nearest to the median.
  double moves_ = 0;
  double crossings_ = 0;
};

}  // namespace fusde

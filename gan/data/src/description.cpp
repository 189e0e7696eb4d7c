#include <fusde/gan/description.hpp>

#include <limits>
#include <numeric>

#include <fusde/core/error.hpp>
#include <fusde/gan/channel_formulas.hpp>
#include <fusde/sde/time_grid.hpp>

namespace fusde {
namespace {

bool is_valid(const Channel& channel, std::size_t labels) {
  const auto finite = [](Scaling scaling) { return std::isfinite(scaling.shift + scaling.scale + scaling.start); };
  return finite(channel.scaling(-1)) && std::ranges::all_of(channel.by_label, finite) &&
         (channel.by_label.empty() || channel.by_label.size() == labels) && channel.knee > 0 &&
         (channel.warp != Warp::kBands || channel.bands.valid()) && channel.least() <= channel.upper &&
         channel.step >= 0 && channel.stickiness >= 0 &&
         (channel.relation == Relation::kNone) == channel.others.empty() &&
         (channel.stickiness == 0 || (channel.anchored && channel.warp <= Warp::kLog));
}

}  // namespace

bool Description::needs_float64() const {
  // Rounding to a thousandth of the scale adds next to nothing to any variance.
  constexpr double kFinestScale = 1e-3;
  return std::ranges::any_of(channels, [](const Channel& channel) {
    const double level = channel.anchored ? channel.warped(channel.start) : channel.shift;
    const double near = formulas::unwarped(channel, level);
    const double far = formulas::unwarped(channel, level + 4 * channel.scale);
    const double spacing = std::numeric_limits<float>::epsilon() * std::max(std::abs(near), std::abs(far));
    // A grid of many decimals is only how the numbers were printed. A coarser one must hold in the far tails too.
    const bool loses_grid =
        channel.step >= std::min(1.0, kFinestScale * (far - near)) && channel.step > 0 && spacing > channel.step / 64;
    return (far > near ? spacing > kFinestScale * (far - near) / 4 : std::abs(near) > 1e6) || loses_grid;
  });
}

void Description::check() const {
  const Index width = std::ssize(channels);
  require(labels.size() == label_shares.size() &&
              std::ranges::all_of(label_shares, [](double share) { return std::isfinite(share) && share >= 0; }),
          "a label's share is missing, negative or not finite");
  require(conditioning.context >= 0 && conditioning.context <= kMaxSteps &&
              conditioning.shifts.size() == conditioning.gains.size() &&
              conditioning.size() == conditioning.feature_count(width) &&
              (conditioning.ranges.empty() || conditioning.ranges.size() == conditioning.names.size()),
          "the model's conditions do not fit its channels");
  for (const Channel& channel : channels) {
    const bool forecasts = conditioning.context > 0;
    require(is_valid(channel, labels.size()) &&
                (forecasts ? channel.anchored : !channel.anchored || channel.warp != Warp::kBands),
            "the description of '", channel.name, "' is not valid");
  }
  decoding_order(channels);
  const Index variables =
      std::ssize(conditioning.names) + (conditioning.context > 0 ? 0 : anchored_channels()) + (law.has_lengths ? 1 : 0);
  require((law.variables() == 0 && !law.has_lengths) ||
              (law.variables() == variables && std::ssize(law.root) == variables * variables &&
               std::isfinite(std::reduce(law.root.begin(), law.root.end())) &&
               std::ssize(law.marginals) == std::max<Index>(1, std::ssize(labels)) * variables &&
               std::ranges::all_of(law.marginals, &Bands::valid)),
          "the model's law of conditions and starts does not fit its channels");
  require(reading.categories.empty() || std::ssize(reading.categories) == width,
          "the model's categories do not fit its channels");
}

}  // namespace fusde

// From the generator's readouts to one channel's values. X is a double on the host, and on the tape a Var of
// [paths, points]. docs/formats.md states the same steps.
#pragma once

#include <fusde/gan/channel_formulas.hpp>

namespace fusde::formulas {

/// What one channel carries along a path.
template <class X>
struct Track {
  X anchor;
  X previous;
  X start;
  X level;  ///< The warped start of an anchored channel, and otherwise the shift.
  X scale;
};

/// Whether each point needs the one before.
inline bool is_sequential(const Channel& channel) {
  return channel.stickiness > 0 || channel.direction != Direction::kNone;
}

/// `previous`, before the first point: the start plus this is what nothing is held to.
inline double freedom_of(const Channel& channel) {
  constexpr double kFar = 1e38;
  return channel.stickiness > 0 ? 0 : channel.direction == Direction::kRising ? -kFar : kFar;
}

class ChannelDecoder {
 public:
  /// Rounding has no gradient, so it can be left out.
  ChannelDecoder(const Channel& channel, bool rounds)
      : channel_(channel), grid_(rounds ? channel.step : 0), least_(channel.least()) {}

  /// `value_of` gives the values of the channels that come earlier in the decoding order.
  template <class X, class Values>
  [[gnu::always_inline]] X operator()(const X& readout, Track<X>& track, const Values& value_of) const {
    const Channel& channel = channel_;
    if (channel.relation == Relation::kCopy) return value_of(channel.others.front());
    X value = own(readout, track);
    if (channel.relation == Relation::kNone) return held(value, track);
    const double side = side_of(channel);
    const X reference = reference_of(channel, value_of);
    value = held(channel.by_ratio ? reference * exp(side * value) : reference + side * value, track);
    if (channel.relation == Relation::kFollows) return value;
    const X limit = grid_.beyond(reference + (channel.strict ? side * channel.step / 2 : 0), side);
    return side > 0 ? maximum(value, limit) : minimum(value, limit);
  }

 private:
  template <class X>
  [[gnu::always_inline]] X own(const X& readout, Track<X>& track) const {
    const Channel& channel = channel_;
    if (!channel.anchored)
      return unwarped(channel, track.level + track.scale * (channel.fixed ? track.anchor + 0 * readout : readout));
    X travel = readout - track.anchor;
    if (channel.stickiness > 0) {
      travel = travel - clamp(travel, -channel.stickiness, channel.stickiness);
      track.anchor = readout;
      track.start = track.level = track.previous;
    }
    const X move = track.scale * travel;
    if (channel.warp == Warp::kLog) return track.start * exp(move);
    if constexpr (std::is_same_v<X, double>) {
      if (move == 0) return track.start;
    }
    return unwarped(channel, track.level + move);
  }

  template <class X>
  [[gnu::always_inline]] X held(const X& free, Track<X>& track) const {
    X value = grid_.nearest(free);
    if (least_ > -HUGE_VAL || channel_.upper < HUGE_VAL) value = clamp(value, least_, channel_.upper);
    if (channel_.direction == Direction::kRising) value = maximum(value, track.previous);
    if (channel_.direction == Direction::kFalling) value = minimum(value, track.previous);
    return track.previous = value;
  }

  const Channel& channel_;
  Grid grid_;
  double least_;
};

}  // namespace fusde::formulas

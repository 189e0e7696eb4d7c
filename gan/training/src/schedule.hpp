// Where a run stands among its phases, and what follows from that.
#pragma once

#include <algorithm>
#include <cmath>

#include <fusde/gan/trainer.hpp>

namespace fusde {

inline Index first_round(const TrainSettings& settings) {
  return std::llround(*settings.warm_start * static_cast<double>(*settings.steps));
}

/// Each extension adds a round of warm start twice as long as the last, and doubles the steps after it.
inline void plan_steps(const TrainSettings& settings, TrainStatus& status) {
  status.warm_steps = first_round(settings) * ((2 << status.extensions) - 1);
  status.steps = status.warm_steps + ((*settings.steps - first_round(settings)) << status.extensions);
}

inline bool validation_due(const TrainSettings& settings, const TrainStatus& status) {
  // Enough to see a run go wrong, for a few percent of its time.
  constexpr Index kValidations = 20;
  const Index interval = std::clamp<Index>(*settings.steps / kValidations << status.extensions, 10, 500);
  return status.step % interval == 0 || status.step == status.warm_steps || status.done();
}

/// Of the next update.
struct Pace {
  Pace(const TrainSettings& settings, const TrainStatus& status) : warming(status.step < status.warm_steps) {
    const Index begin = status.warm_steps - (warming ? first_round(settings) << status.extensions : 0);
    const auto length = static_cast<double>((warming ? status.warm_steps : status.steps) - begin);
    done = status.step - begin;
    const double decay = warming || settings.decay_rates ? 1 - static_cast<double>(done) / length : 1;
    rate_factor = std::ldexp(decay, -static_cast<int>(status.rollbacks));
    const Index since_averaging = done + 1 - (warming ? 0 : std::llround(settings.average_from * length));
    average_span = std::max<Index>(1, std::min<Index>(since_averaging, std::llround(settings.average_span * length)));
  }

  bool warming;
  Index done;  ///< Updates of this round or phase.
  double rate_factor;
  Index average_span;
};

}  // namespace fusde

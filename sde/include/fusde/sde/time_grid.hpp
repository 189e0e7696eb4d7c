#pragma once

#include <span>
#include <vector>

#include <fusde/core/array.hpp>

namespace fusde {

inline constexpr Index kMaxSteps = 10'000'000;

/// From 2 to kMaxSteps + 1 finite, strictly increasing times.
class TimeGrid {
 public:
  explicit TimeGrid(std::vector<double> times);
  /// Each time comes from its index, so rounding does not build up.
  static TimeGrid uniform(double first, double last, Index points);

  const std::vector<double>& times() const { return times_; }
  double operator[](Index point) const { return times_[point]; }
  double front() const { return times_.front(); }
  double back() const { return times_.back(); }
  Index points() const { return std::ssize(times_); }
  Index steps() const { return points() - 1; }

  /// Each step cut into the fewest equal parts that are no longer than `longest`, give or take the float32
  /// rounding of it and of the times.
  TimeGrid refined(double longest) const;

  /// The step that contains `time`; the last step for the last time.
  Index step_at(double time) const;

  bool operator==(const TimeGrid&) const = default;

 private:
  std::vector<double> times_;
};

/// Networks see `(t - origin) * rate`, computed in float64. Times such as epoch seconds need it: float32 cannot tell
/// them apart.
struct Clock {
  double origin = 0;
  double rate = 1;

  double operator()(double time) const { return (time - origin) * rate; }
};

}  // namespace fusde

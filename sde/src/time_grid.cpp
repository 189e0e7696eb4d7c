#include <fusde/sde/time_grid.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include <fusde/core/error.hpp>

namespace fusde {
namespace {

void check_points(Index points) {
  require(points >= 2 && points <= kMaxSteps + 1, "a time grid has from 2 to ", kMaxSteps + 1, " points, not ", points);
}

// How far a time may be from the one that was meant, if it has been through float32 arithmetic.
double float_rounding(double time) { return static_cast<float>(time) == time ? 0x1p-22 * std::abs(time) : 0; }

}  // namespace

TimeGrid::TimeGrid(std::vector<double> times) : times_(std::move(times)) {
  check_points(points());
  for (Index point = 1; point < points(); ++point) {
    const double length = times_[point] - times_[point - 1];
    require(std::isfinite(length) && length > 0, "times must be finite and increasing, but ", times_[point - 1],
            " is followed by ", times_[point], " at position ", point);
  }
}

TimeGrid TimeGrid::uniform(double first, double last, Index points) {
  check_points(points);
  std::vector<double> times(points);
  for (Index point = 0; point < points; ++point) {
    times[point] = first + (last - first) * static_cast<double>(point) / static_cast<double>(points - 1);
  }
  times.back() = last;
  return TimeGrid(std::move(times));
}

TimeGrid TimeGrid::refined(double longest) const {
  require(longest > 0 && (back() - front()) / longest <= 2 * kMaxSteps, "steps of ", longest,
          " are not positive, or make more than ", kMaxSteps, " steps");
  std::vector<double> times;
  for (Index step = 0; step < steps(); ++step) {
    const double length = times_[step + 1] - times_[step];
    const double slack = std::min(0.01 * longest, float_rounding(times_[step]) + float_rounding(times_[step + 1]));
    const auto parts =
        std::max<Index>(1, static_cast<Index>(std::ceil((length - slack) / longest * (1 - 1e-7) - 1e-6)));
    for (Index part = 0; part < parts; ++part)
      times.push_back(times_[step] + length * static_cast<double>(part) / static_cast<double>(parts));
  }
  times.push_back(back());
  return TimeGrid(std::move(times));
}

Index TimeGrid::step_at(double time) const {
  require(time >= front() && time <= back(), "time ", time, " is outside [", front(), ", ", back(), "]");
  return std::upper_bound(times_.begin(), times_.end() - 1, time) - times_.begin() - 1;
}

}  // namespace fusde

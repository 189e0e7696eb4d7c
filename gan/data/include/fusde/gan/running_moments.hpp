#pragma once

#include <cmath>

#include <fusde/core/array.hpp>

namespace fusde {

/// Welford's mean and variance, which are exact for a constant and safe beside a large offset. NaN is skipped.
class RunningMoments {
 public:
  void add(double value) {
    if (std::isnan(value)) return;
    const double before = value - mean_;
    mean_ += before / static_cast<double>(++count_);
    squares_ += before * (value - mean_);
  }

  Index count() const { return count_; }
  double mean() const { return mean_; }
  double deviation() const { return count_ == 0 ? 0 : std::sqrt(squares_ / static_cast<double>(count_)); }
  double root_mean_square() const { return std::hypot(mean_, deviation()); }

 private:
  Index count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

}  // namespace fusde

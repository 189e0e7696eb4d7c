// Statistics that are functions of sums over paths, and their errors.
#pragma once

#include <functional>
#include <string>
#include <utility>

#include "checks.hpp"

namespace fusde {

/// Sums over pairs (a, b). They add across blocks, so leaving a block out costs nothing for each path.
struct PairSums {
  double n = 0, a = 0, b = 0, aa = 0, bb = 0, ab = 0;

  void add(double x, double y = 0) {
    if (!std::isnan(x + y)) add({1, x, y, x * x, y * y, x * y}, 1);
  }
  void add(const PairSums& other, double weight) {
    *this = {n + weight * other.n,   a + weight * other.a,   b + weight * other.b,
             aa + weight * other.aa, bb + weight * other.bb, ab + weight * other.ab};
  }

  double mean() const { return a / n; }
  double deviation() const { return std::sqrt(std::max(0.0, aa / n - mean() * mean())); }
  double correlation() const { return (ab - a * b / n) / std::sqrt((aa - a * a / n) * (bb - b * b / n)); }
  double kurtosis_of_roots() const { return aa * n / (a * a); }
};

/// Adds one path to the sums.
using Gather = std::function<void(const Side& side, Index path, PairSums* sums)>;

/// The mean of `reduce` over its slots.
struct Statistic {
  std::string name;
  Gather gather;
  double (PairSums::*reduce)() const;
  double tolerance = 0;
  bool relative = false;  ///< Whether the tolerance is a share of the real value.
  bool fitted = false;
  Check::Role role = Check::Role::kOrdinary;
  Index slots = 1;
};

/// Pairs each increment of one channel with that of another, or the same, `lag` steps later. Either may be squared.
Gather paired_moves(Index channel, Index later_channel, Index lag, bool square_first = false,
                    bool square_later = false);

Statistic volatility(const Comparison& comparison, Index channel);

double correlation_of(const Side& side, const Gather& gather);
Check measure(const Comparison& comparison, Index channel, const Statistic& statistic);

}  // namespace fusde

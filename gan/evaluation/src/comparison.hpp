#pragma once

#include <array>
#include <cmath>
#include <span>
#include <vector>

#include <fusde/gan/evaluate.hpp>

namespace fusde {

inline constexpr std::array<double, 5> kHorizonFractions{0.1, 0.3, 0.5, 0.7, 0.9};

inline constexpr double kBandDeviations = 3;  // many metrics are judged at once

/// Both sides in the same units, with the real paths' gaps copied onto the generated ones.
struct Comparison {
  Dataset real;
  Dataset generated;
  /// Real paths in one block may depend on each other, so they are resampled and held out together.
  std::vector<Index> block_of;
  Index blocks;
  std::vector<std::string> channel_titles;

  Index point_at(double fraction) const { return std::llround(fraction * static_cast<double>(real.points() - 1)); }
};

/// The values at one point that are not gaps, sorted.
std::vector<double> sorted_values(const Dataset& data, Index point, Index channel);

struct MarginalDistance {
  double ks;
  double wasserstein;  ///< In standard deviations of `a`.
};

/// Of two sorted samples. `b_weights`, if given, says how many times each value of `b` counts.
MarginalDistance marginal_distance(std::span<const double> a, std::span<const double> b,
                                   std::span<const double> b_weights = {});

/// The correlation of increments, or of their squares, `lag` steps apart.
double increment_autocorrelation(const Dataset& data, Index channel, Index lag, bool squares);

/// Sets the verdict, from a band that rests on this many independent blocks of paths.
Metric judged(Metric metric, Index blocks);

/// With one real path's label, conditions and history.
SampleOptions sampling_like(const Model& model, const Dataset& real, Index path, Seed seed);
std::vector<Metric> forecast_metrics(const Model& model, const Dataset& all, Seed seed);

std::vector<Metric> path_metrics(const Comparison& comparison, Seed seed);
std::vector<Chart> charts(const Comparison& comparison);

/// The paper's three metrics and the distance to the nearest training path. All four sets are standardised.
std::vector<Metric> learnt_metrics(const Comparison& comparison, const Dataset& train, const Dataset& test,
                                   const DevicePtr& device, const EvaluationOptions& options);

}  // namespace fusde

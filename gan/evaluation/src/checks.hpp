// Metrics on their way to a verdict, and all that measure them.
#pragma once

#include <vector>

#include <fusde/gan/evaluate.hpp>

#include "comparison.hpp"

namespace fusde {

inline constexpr Index kFewestBlocks = 8;  // fewer say too little of their own spread

/// A metric's band depends on how many others there are, so all are measured before any is judged.
struct Check {
  enum class Kind {
    kDifference,  ///< Fails on either side of the real value.
    kExcess,      ///< Fails only above it.
    kDistance,    ///< The same, and chance skews it upwards.
    kSettled,     ///< Has no band, and comes with its verdict.
  };
  /// What it means for the whole verdict if there is too little data to tell.
  enum class Role {
    kOrdinary,  ///< Most of these must pass.
    kTail,      ///< All of these must pass.
    kDetail,    ///< Nothing: one of many, for pairs of channels or for labels.
    kOptional,  ///< Nothing, and it is then not judged: some laws never give enough data.
  };

  Metric metric;
  Index channel = -1;  ///< Negative if it covers them all.
  Kind kind = Kind::kSettled;
  Role role = Role::kOrdinary;
  double error = 0;  ///< The standard error of the value less the real one.
  Index blocks = 0;  ///< The independent parts that the error rests on, on the side with fewer.
};
using Checks = std::vector<Check>;

/// Sets each band and verdict.
void judge(Checks& checks);
/// Sets the metrics, the verdict and the summary.
void conclude(const Checks& checks, Assessment& assessment);
/// The distance from the real value, in units of what would still pass.
double severity(const Metric& metric);

/// The distances between the two sides' values at single points.
void add_marginal_checks(const Comparison& comparison, Index channel, Seed seed, Checks& checks);
/// How a channel moves, alone and with the channels before it.
void add_path_checks(const Comparison& comparison, Index channel, Checks& checks);
/// Each label's level and volatility. Both sides must have labels.
void add_label_checks(const Comparison& comparison, Checks& checks);
/// Whether each label's samples of a wandering channel begin near values that this label has had in all the data.
void add_label_start_checks(const Dataset& data, const Dataset& generated, const Units& units, Checks& checks);
/// Whether the model's bands hold real futures as often as they claim.
void add_forecast_checks(const Model& model, const Dataset& all, const Units& units, Seed seed, Checks& checks);

/// The paper's three metrics. `train` and `test` are in the comparison's units.
void add_learnt_checks(const Comparison& comparison, const Dataset& train, const Dataset& test, const DevicePtr& device,
                       const EvaluationOptions& options, Checks& checks);

/// Whether some of `generated`, in the given units, are copies of the training paths of `data`.
Check copying_check(const Dataset& generated, double separate_paths, const Dataset& data, std::span<const Index> train,
                    const Units& units, const DevicePtr& device, const EvaluationOptions& options);

}  // namespace fusde

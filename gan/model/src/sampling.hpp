// What Model::sample and the samplers share.
#pragma once

#include <vector>

#include <fusde/gan/model.hpp>
#include <fusde/sde/neural_scan.hpp>

namespace fusde {

/// What the options decide about some paths.
struct Premises {
  Var condition;
  std::vector<double> starts;  ///< For each channel.
};

/// The running totals of the labels' shares.
std::vector<double> label_bounds(const Model& model);

Premises premises_for(const Model& model, PathRange paths, const SampleOptions& options);

/// Throws if a start is given to a model that forecasts.
void check_start(const Conditioning& conditioning, bool given);

/// The model times of a path of `points` points, with a forecast's start before them. Past the trained horizon they go
/// on in steps of the last length.
TimeGrid sampled_times(const Model& model, Index points);

NeuralSolve neural_solve(const Model& model);

/// A forecast is generated from its history's last point, which is not part of it.
Var without_history(const Model& model, const Var& paths);

/// `paths` are [paths, points, channels], with the anchored channels less their first points. `starts` are [channels]
/// or [paths, channels].
Var in_data_units(const Model& model, const Var& paths, const Var& starts);

}  // namespace fusde

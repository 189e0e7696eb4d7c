// All that sampling does besides the solve: what each path is given, and how its readouts become values. Model::sample
// and the samplers of both devices follow it.
#pragma once

#include <span>
#include <vector>

#include <fusde/gan/model.hpp>
#include <fusde/gan/path_state.hpp>
#include <fusde/sde/neural_scan.hpp>

namespace fusde {

/// What holds for all the paths of one call.
struct Request {
  std::span<const Index> labels;  ///< Those to draw from; empty for all.
  std::span<const double> history;
  std::span<const double> conditions;
  bool gives_starts = false;
  bool draws_starts = false;
  bool full_length = false;
};

/// The same as some PathStates, on a device. The condition and the lengths may be undefined.
struct DevicePaths {
  Var condition;  ///< [paths, labels and inputs]
  Var starts;     ///< [paths or 1, channels]
  Var lengths;    ///< [paths, 1]
  Var anchors;    ///< [paths, channels]
  Var previous;
};

/// The description must outlive it. After construction, its work on the host allocates nothing.
class SamplingPlan {
 public:
  /// The trained paths have `points` points, with a forecast's start.
  SamplingPlan(const Description& description, Index points);
  SamplingPlan(const Model& model, const SampleOptions& options, bool gives_starts = false);

  void accept(const Request& request);

  PathState make_state() const;
  /// Sets the state's label, length, starts and conditions. `starts` has one for each anchored channel, or none.
  void begin(Seed seed, std::uint64_t path, std::span<const double> starts, PathState& state);
  /// Of the path that was begun last.
  std::span<const double> conditions() const { return conditions_; }
  /// The networks' labels and inputs.
  void write_condition(const PathState& state, float* row) const;
  /// Both are [points, channels], from point `first` on. Point 0 must come first.
  void decode(PathState& state, Index first, std::span<const float> readouts, std::span<double> values) const;

  /// [channels], from one for each anchored channel. Undefined if there are none.
  Var starts_on_device(std::span<const double> starts, const Tensor& like);
  /// `starts` is undefined, or [channels] or [paths, channels].
  DevicePaths begin(Seed seed, PathRange paths, const Tensor& like, const Var& starts) const;
  /// `readouts` is [paths, points, channels]. If they or the starts are tracked, values are not rounded and paths do
  /// not end.
  Var decode(DevicePaths& paths, Index first, const Var& readouts) const;

 private:
  Index labels() const { return std::ssize(description_.labels); }
  bool draws() const { return draws_conditions_ || draws_starts_ || draws_lengths_; }
  void weigh_labels(const Request& request);
  void condition_the_law(std::span<const double> conditions);
  double start_of(Index channel, Index label) const;
  Vars draw_variables(Seed seed, PathRange paths, const Tensor& like, const Var& one_hot) const;

  const Description& description_;
  Index points_;
  std::vector<Index> order_;

  bool draws_conditions_ = false;
  bool draws_starts_ = false;
  bool draws_lengths_ = false;
  Index lone_label_ = -1;
  std::vector<double> label_bounds_;  ///< Running totals of the labels' weights.
  std::vector<double> conditions_;
  std::vector<double> features_;
  std::vector<float> inputs_;
  std::vector<double> history_ends_;
  /// Of the law's normals, for each label, given the conditions. Those of the conditions are then zero.
  std::vector<double> means_;
  std::vector<float> normals_;
};

/// The model times of a path of `points` points, with a forecast's start before them. Past the trained horizon they go
/// on in steps of the last length.
TimeGrid sampled_times(const Model& model, Index points);

NeuralSolve neural_solve(const Model& model);

/// A forecast is generated from its history's last point, which is not part of it.
Var without_history(const Model& model, const Var& paths);

}  // namespace fusde

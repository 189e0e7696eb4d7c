#pragma once

#include <array>
#include <vector>

#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/batches.hpp>

namespace fusde {

/// A distance from real paths that needs no adversary. It compares the distributions of values, of increments over
/// several lags, of second differences and of each path's roughness, and the second moments of values, increments,
/// sizes of increments and labels. Long paths are seen through several views, from coarse to fine.
class StatisticsLoss {
 public:
  explicit StatisticsLoss(const BatchSource& real);

  /// Its gradient is an unbiased estimate of the distance's; its value means nothing. `turn` rotates through the views.
  Var objective(const Var& paths, const Var& condition, Index turn) const;
  /// The same for first points alone, [paths, channels]. They need no solve, so their batch can be large.
  Var start_objective(const Var& starts) const;
  /// The continuous ranked probability score of the same features, from two paths drawn for each real one's conditions.
  /// Only the right law given the conditions minimises it, where the moments see linear effects alone.
  Var conditional_objective(const Batch& batch, const Var& first, const Var& second, Index turn) const;

  /// The two parts of the squared distance: the distributions', and the moments'.
  std::array<double, 2> squared_distances(const Var& paths, const Var& condition) const;

 private:
  struct Standardiser {
    Var mean;
    Var gain;  ///< Zero for a constant column.

    Standardiser() = default;
    explicit Standardiser(const Var& columns);
    Var operator()(const Var& columns) const { return (columns - mean) * gain; }
  };

  struct View {
    std::vector<Index> points;
    Var increment_gain;  ///< For each channel.
    Standardiser marginals;
    Var quantiles;
    Var marginal_weights;
    Standardiser factors;
    Var moments;
    Var moment_weights;
  };

  struct Features {
    Var marginals;
    Var factors;
  };

  static View make_view(std::vector<Index> points, const Batch& real);
  static Features raw_features(const View& view, const Var& paths, const Var& condition);
  static Features features(const View& view, const Var& paths, const Var& condition);

  std::vector<std::vector<View>> scales_;
  Var start_quantiles_;
  Var start_gain_;
};

/// The distance in the increments' fourth moment. StatisticsLoss sees too little of the far tails to size rare jumps.
class TailLoss {
 public:
  explicit TailLoss(const BatchSource& real);

  Var objective(const Var& paths) const;

 private:
  Var step_gain_;
  Var tail_gain_;
};

}  // namespace fusde

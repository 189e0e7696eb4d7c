#pragma once

#include <optional>

#include <fusde/gan/model.hpp>
#include <fusde/gan/statistics_loss.hpp>

namespace fusde {

/// The statistics of the training and the validation paths: what the warm start descends, and what a run is judged by.
class Yardstick {
 public:
  /// `training` must outlive it. With `tails`, the objective also has the increments' fourth moment.
  Yardstick(const BatchSource& training, const BatchSource& validation, bool tails, Seed seed);

  /// `seed` is the step's.
  Var objective(const Model& model, Index batch, Seed seed, Index step) const;

  const Batch& validation_batch() const { return validation_batch_; }
  /// Paths like the validation batch, from the same noise each time.
  Var validation_fake(const Model& model) const;
  /// Lower is better.
  double score(const Var& fake) const;
  /// Scores within this ratio are within the validation set's noise.
  double score_tolerance() const { return score_tolerance_; }
  /// Whether the model is about as near to the training paths as fresh real ones would be.
  bool fits_like_real_data(const Model& model, bool extended) const;

 private:
  const BatchSource& training_;
  Seed seed_;
  StatisticsLoss statistics_;
  std::optional<TailLoss> tails_;
  StatisticsLoss validation_statistics_;
  Batch validation_batch_;
  double score_tolerance_;
};

}  // namespace fusde

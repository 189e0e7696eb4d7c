#pragma once

#include <memory>
#include <string>
#include <vector>

#include <fusde/gan/model.hpp>
#include <fusde/gan/objective.hpp>
#include <fusde/gan/settings.hpp>

namespace fusde {

/// One validation of the averaged generator.
struct Validation {
  Index step;
  double score;      ///< Its distance from the validation and the training paths. Lower is better.
  double objective;  ///< The critic's Wasserstein distance, the squared MMD or minus the ELBO; 0 in the warm start.
};

struct TrainStatus {
  Index step = 0;
  Index steps = 0;  ///< This and the next grow when the run is extended.
  Index warm_steps = 0;
  Index extensions = 0;
  Index best_step = 0;
  Index rollbacks = 0;
  Index skipped_updates = 0;  ///< Those whose gradient was not finite.
  std::vector<Validation> history;

  bool done() const { return step == steps; }
  /// What has gone wrong, in words.
  std::vector<std::string> notes() const;
};

/// Trains a generator, a step at a time. The same data, settings, build and device give the same model, bit for bit.
class Trainer {
 public:
  /// With a team, every member makes one from the same arguments, and takes every step. An `objective` replaces
  /// that of `settings.loss`.
  Trainer(const Dataset& data, const Split& split, const TrainSettings& settings, const DevicePtr& device,
          const TeamPtr& team = nullptr, const ObjectiveMaker& objective = {});
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer();

  /// With nothing left empty.
  const TrainSettings& settings() const;
  const TrainStatus& status() const;
  const Description& description() const;
  /// What a user should know before the run: odd rows, networks too large to fuse, or no paths to validate on.
  std::vector<std::string> notes() const;

  /// One generator update, with the critic's updates before it. A run that has diverged goes back to its last good
  /// state with half the learning rates; if that keeps happening, this throws NumericalError.
  void step();
  /// The best averaged generator so far.
  Model model() const;

  /// All that the run needs to go on as if it had never stopped.
  Safetensors checkpoint() const;
  /// Throws, naming the difference, if the checkpoint comes from other data or settings. Otherwise references from
  /// the three accessors above are no longer valid.
  void resume(const Safetensors& checkpoint);

 private:
  struct Inputs;
  class Run;
  std::unique_ptr<const Inputs> inputs_;
  std::unique_ptr<Run> run_;
};

/// The options with which the data was read when this checkpoint's run began, given those of the same command today.
TableOptions reading_for(const Safetensors& checkpoint, TableOptions options);

/// Splits the data and runs a Trainer to its end.
Model train(const Dataset& data, const TrainSettings& settings, const DevicePtr& device, const TeamPtr& team = nullptr);

}  // namespace fusde

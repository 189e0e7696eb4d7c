#pragma once

#include <fusde/gan/trainer.hpp>

#include "checkpoint.hpp"
#include "yardstick.hpp"

namespace fusde {

/// What a Trainer is given.
struct Trainer::Inputs {
  Dataset data;
  Split split;
  TrainSettings settings;
  DevicePtr device;
  TeamPtr team;
  ObjectiveMaker objective;
};

/// The loop: updates, validations, and going back when it diverges.
class Trainer::Run {
 public:
  Run(const Inputs& inputs, const Premises& premises);

  const TrainSettings& settings() const { return settings_; }
  const TrainStatus& status() const { return status_; }
  const Description& description() const { return model_; }
  const Objective& objective() const { return *objective_; }
  bool has_validation_paths() const { return has_validation_paths_; }

  void step();
  Model model() const;
  Safetensors checkpoint() const;
  void resume(const Safetensors& checkpoint);

 private:
  void update();
  void validate();
  std::vector<Tensor> state() const;
  void remember_good_state();
  void roll_back(const char* cause);

  BatchSource train_;
  TrainSettings settings_;
  bool has_validation_paths_;
  bool trains_on_all_;
  Yardstick yardstick_;
  Model model_;
  Vars parameters_;
  Model frozen_;  ///< The same parameters, detached.
  std::unique_ptr<Objective> objective_;
  Optimizer warm_optimizer_;
  Optimizer optimizer_;
  WeightAverage average_;
  Vars best_;
  TrainStatus status_;
  RunState good_;
};

}  // namespace fusde

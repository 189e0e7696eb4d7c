// The parts that resolved settings call for.
#pragma once

#include <fusde/gan/objective.hpp>
#include <fusde/gan/settings.hpp>

namespace fusde {

/// `data` is in the networks' units.
Architecture architecture_for(const TrainSettings& settings, const Dataset& data);
Model untrained_model(const Description& description, const Dataset& data, const TrainSettings& settings, Seed seed,
                      const DevicePtr& device);
ObjectiveMaker objective_for(const TrainSettings& settings, const Dataset& data);
Optimizer make_optimizer(OptimizerKind kind, Vars parameters, const TrainSettings& settings);

}  // namespace fusde

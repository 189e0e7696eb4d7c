#pragma once

namespace fusde {

/// The children of a run's seed, and of each step's. The numbering decides every trained model.
enum RunStream { kGeneratorWeights, kObjectiveWeights, kValidationNoise, kSteps };
enum StepStream {
  kStatisticsBatch,
  kStatisticsNoise,
  kObjectiveBatch,
  kObjectiveNoise,
  kPreparation,
  kStartNoise,
  kSecondNoise
};
/// Past the children that rollbacks take from kSteps on.
inline constexpr int kBandNoise = 1000;

}  // namespace fusde

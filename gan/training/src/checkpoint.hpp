// The checkpoint file, which docs/formats.md specifies.
#pragma once

#include <string>
#include <vector>

#include <fusde/gan/trainer.hpp>

namespace fusde {

struct RunState {
  std::vector<Tensor> tensors;
  TrainStatus status;
};

/// What a run is set up from.
struct Premises {
  Description description;
  Split split;
  TrainSettings settings;
};

Safetensors write_checkpoint(const Description& description, const TrainSettings& settings, bool trains_on_all,
                             const RunState& now, const RunState& good);

/// Those of the checkpoint's run. Throws if that had other data.
Premises read_premises(const Safetensors& content, const Dataset& data, const Split& split, const TrainSettings& given);
/// The same for version 1, whose description was not saved.
Premises migrated_premises(const Safetensors& content, const Dataset& data, const Split& split, TrainSettings given);
/// Overwrites both states, once the whole checkpoint is known to fit them and the settings.
void read_states(const Safetensors& content, const TrainSettings& settings, RunState& now, RunState& good);

inline constexpr const char* kOtherData = "the run was started on other data, or with other options for reading it";

}  // namespace fusde

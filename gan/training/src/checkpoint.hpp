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

/// What must be the same for a run to go on.
struct RunIdentity {
  std::string data;
  std::string settings;
};

Safetensors write_checkpoint(const RunIdentity& identity, const RunState& now, const RunState& good);

/// Overwrites both states, once the whole checkpoint is known to fit them.
void read_checkpoint(const Safetensors& content, const RunIdentity& identity, RunState& now, RunState& good);

}  // namespace fusde

#pragma once

#include <utility>
#include <vector>

#include <fusde/gan/model.hpp>

#include "support/checks.hpp"

namespace fusde {

/// The model of each format version, with options that it can be sampled with. The first has labels, and an anchored,
/// a positive and a plain channel. The second has labels, a context, a condition and jumps.
inline std::vector<std::pair<Model, SampleOptions>> saved_models(const DevicePtr& device) {
  return {{Model::load(fixture("formats/model-v1.safetensors"), device), {.seed = 7}},
          {Model::load(fixture("formats/model-v2.safetensors"), device),
           {.seed = 7, .history = {100, 2, 101, 0.5, 99, 1}, .conditions = {0.25}}}};
}

}  // namespace fusde

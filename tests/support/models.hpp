#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include <fusde/gan/model.hpp>

#include "support/checks.hpp"

namespace fusde {

/// The model of each format version, with options that it can be sampled with. The first has labels, and an anchored,
/// a positive and a plain channel. The second has labels, a context, a condition and jumps. The third has a channel of
/// each kind of rule, two columns of labels, and a drawn condition, start and length.
inline std::vector<std::pair<Model, SampleOptions>> saved_models(const DevicePtr& device) {
  return {{Model::load(fixture("formats/model-v1.safetensors"), device), {.seed = 7}},
          {Model::load(fixture("formats/model-v2.safetensors"), device),
           {.seed = 7, .history = {100, 2, 101, 0.5, 99, 1}, .conditions = {0.25}}},
          {Model::load(fixture("formats/model-v3.safetensors"), device), {.seed = 7, .draws_start = true}}};
}

/// With the NaN after a path's end as a number, so that paths can be compared.
template <class Number>
std::vector<Number> comparable(std::vector<Number> values) {
  std::ranges::replace_if(
      values, [](Number value) { return std::isnan(value); }, -1);
  return values;
}

}  // namespace fusde

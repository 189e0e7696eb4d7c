// A model's samples, drawn to be set beside real paths.
#pragma once

#include <fusde/gan/evaluate.hpp>

namespace fusde {

/// Throws unless the model makes paths like the data's. Its conditions may be in any order.
void require_same_shape(const Model& model, const Dataset& data);
Dataset with_conditions_in_order(const Model& model, Dataset data);

/// For each of the data's labels, whether the model knows it by name only.
std::vector<bool> untrained_labels(const Model& model, const Dataset& data);

/// With one real path's label, conditions and history.
SampleOptions sampling_like(const Model& model, const Dataset& real, Index path, Seed seed);
/// Futures, each like its twin among the real paths. They have labels if both the model and the data do.
Dataset sample_twins(const Model& model, const Dataset& real, Index count, const EvaluationOptions& options);

}  // namespace fusde

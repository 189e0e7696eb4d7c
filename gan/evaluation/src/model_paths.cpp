#include "model_paths.hpp"

#include <algorithm>

#include <fusde/core/error.hpp>

#include "comparison.hpp"

namespace fusde {

void require_same_shape(const Model& model, const Dataset& data) {
  const Conditioning& conditioning = model.conditioning;
  require(conditioning.context == data.context && conditioning.names.size() == data.condition_names.size(),
          "the model takes a context of ", conditioning.context, " points and ", conditioning.names.size(),
          " conditions, and the data has ", data.context, " and ", data.condition_names.size());
  require(std::ranges::is_permutation(conditioning.names, data.condition_names), "the model's conditions are ",
          join(conditioning.names), ", and the data's are ", join(data.condition_names));
  require(std::ssize(model.times) == data.points() - data.context && std::ssize(model.channels) == data.channel_count(),
          "the model makes paths of ", model.times.size(), " points and ", model.channels.size(),
          " channels, and the data's have ", data.points() - data.context, " and ", data.channel_count());
  for (Index i = 0; i < data.channel_count(); ++i) {
    const auto namesake = std::ranges::find(model.channels, data.channels[i], &Channel::name);
    require(namesake == model.channels.end() || model.channels[i].name == data.channels[i], "channel '",
            data.channels[i], "' has another place in the model than in the data");
  }
}

Dataset with_conditions_in_order(const Model& model, Dataset data) {
  const std::vector<std::string>& names = model.conditioning.names;
  std::vector<double> conditions(data.conditions.size());
  for (Index i = 0; i < std::ssize(names); ++i) {
    const Index source = std::ranges::find(data.condition_names, names[i]) - data.condition_names.begin();
    for (Index path = 0; path < data.paths(); ++path)
      conditions[path * std::ssize(names) + i] = data.conditions_of(path)[source];
  }
  data.conditions = std::move(conditions);
  data.condition_names = names;
  return data;
}

std::vector<bool> untrained_labels(const Model& model, const Dataset& data) {
  std::vector<bool> untrained;
  for (const std::string& name : data.label_names) {
    const auto known = std::ranges::find(model.labels, name);
    untrained.push_back(known != model.labels.end() && model.label_shares[known - model.labels.begin()] == 0);
  }
  return untrained;
}

SampleOptions sampling_like(const Model& model, const Dataset& real, Index path, Seed seed) {
  SampleOptions options{.seed = seed,
                        .history = history_for(model, real, path),
                        .draws_start = real.context == 0 && model.law.variables() > 0,
                        .full_length = true};
  if (!real.labels.empty() && !model.labels.empty()) options.label = real.label_names[real.labels[path]];
  // An unknown condition takes its mean, and one that the model would refuse its nearest.
  for (Index i = 0; const double value : real.conditions_of(path)) {
    const auto [low, high] = model.conditioning.limits(i);
    options.conditions.push_back(std::isnan(value) ? model.conditioning.shifts[i] : std::clamp(value, low, high));
    ++i;
  }
  return options;
}

Dataset sample_twins(const Model& model, const Dataset& real, Index count, const EvaluationOptions& options) {
  const bool labelled = !real.labels.empty() && !model.labels.empty();
  Dataset generated{.channels = real.channels, .times = real.times, .context = real.context};
  if (labelled) generated.label_names = real.label_names;
  // Neighbours that are sampled with the same options go in one call.
  const auto kind_of = [&](Index path) {
    const Index twin = twin_of(path, count, real.paths());
    return model.conditioning.size() > 0 ? twin : labelled ? real.labels[twin] : -1;
  };
  for (Index first = 0, end = 0; first < count; first = end) {
    while (end < count && kind_of(end) == kind_of(first)) ++end;
    options.on_progress("sampling");
    const Index twin = twin_of(first, count, real.paths());
    const SampleOptions sampling = sampling_like(model, real, twin, options.seed);
    const auto values =
        model.sample({static_cast<std::uint64_t>(first), end - first}, sampling, DType::kFloat64).values<double>();
    const Index size = std::ssize(values) / (end - first);
    for (auto path = values.begin(); path != values.end(); path += size) {
      generated.values.insert(generated.values.end(), sampling.history.begin(), sampling.history.end());
      generated.values.insert(generated.values.end(), path, path + size);
      if (labelled) generated.labels.push_back(real.labels[twin]);
    }
  }
  return generated.futures();
}

}  // namespace fusde

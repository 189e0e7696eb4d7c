#include <fusde/gan/evaluate.hpp>

#include <algorithm>
#include <functional>
#include <utility>

#include <fusde/core/error.hpp>

#include "checks.hpp"
#include "findings.hpp"
#include "model_paths.hpp"
#include "validity.hpp"

namespace fusde {
namespace {

constexpr Index kMaxValues = Index{1} << 23;  // on each side, which keeps an evaluation under a gigabyte
constexpr Index kFewestKeptPaths = 64;        // however long they are: enough blocks for a band
constexpr Index kGeneratedPaths = 8192;       // their noise is then well under every tolerance
// With fewer test paths, most checks could show no sizeable error. Windows that overlap count for less.
constexpr Index kFewestHeldOut = 200;
constexpr Index kFewestOverlappingHeldOut = 8 * kFewestHeldOut;

// What is judged.
struct Subject {
  // Gives `count` or fewer paths to set beside the futures of `real`.
  std::function<Dataset(const Dataset& real, Index count)> sample;
  // One of these is null.
  const Model* model;
  const Dataset* array;
  DevicePtr device;
};

enum class Origin { kThisData, kOtherData, kUnknown };

Origin origin_of(const Model* model, const Dataset& data, const Split& split) {
  if (model == nullptr || model->fingerprint.empty()) return Origin::kUnknown;
  return model->fingerprint == fingerprint(data, split) ? Origin::kThisData : Origin::kOtherData;
}

// The paths, less those of labels that the model has never been trained on.
std::vector<Index> trained_among(std::vector<Index> paths, const Model* model, const Dataset& data) {
  if (model == nullptr || data.labels.empty()) return paths;
  const std::vector<bool> untrained = untrained_labels(*model, data);
  std::erase_if(paths, [&](Index path) { return untrained[data.labels[path]]; });
  return paths;
}

std::vector<Index> real_paths(const Model* model, const Dataset& data, const Split& split, bool held_out) {
  std::vector<Index> paths =
      trained_among(held_out ? split.test : evenly_spaced(data.paths(), data.paths()), model, data);
  require(!held_out || paths.size() >= 2, "the data has ", paths.size(),
          " test paths, and a held-out evaluation needs at least 2; compare with all the paths instead");
  require(paths.size() >= 2,
          "an evaluation needs at least 2 real paths; a single long series must be cut into windows");
  return paths;
}

std::vector<std::string> notes_on_data(const Model* model, const Dataset& data, Origin origin, bool held_out) {
  std::vector<std::string> notes;
  if (held_out) {
    notes.emplace_back(origin == Origin::kThisData
                           ? "The real paths are the test paths, which training never saw."
                           : "The real paths are this data's test paths. Whether training saw them cannot be told.");
  }
  if (origin == Origin::kOtherData)
    notes.emplace_back("The model was trained on other data or another split, so copying is not judged.");
  if (model == nullptr) return notes;
  const std::vector<bool> untrained = untrained_labels(*model, data);
  std::vector<std::string> names;
  for (std::size_t i = 0; i < untrained.size(); ++i) {
    if (untrained[i]) names.push_back(data.label_names[i]);
  }
  if (!names.empty())
    notes.push_back(
        message("The model was not trained on these labels, so their paths are left out: ", join(names), "."));
  return notes;
}

Comparison compare(const Dataset& real, const Dataset& generated, Blocks generated_blocks, const Units& units) {
  std::vector<double> rounding;
  for (Index c = 0; c < real.channel_count(); ++c) rounding.push_back(rounding_in_unit(real, generated, c, units[c]));
  return {{in_units(real, units), blocks_of_real(real)},
          {in_units(with_gaps_of(real, generated), units), std::move(generated_blocks)},
          units,
          rounding};
}

Assessment assess(const Subject& subject, const Dataset& data, const Split& split, const EvaluationOptions& options) {
  require(options.learning_paths >= 0 && options.learning_paths <= 1 << 20,
          "the learning paths must be from 0 to 2^20");
  require(options.predicted_share > 0 && options.predicted_share < 1, "the predicted share must be between 0 and 1");
  const Model* model = subject.model;
  const Origin origin = origin_of(model, data, split);
  const Index most = std::max(kFewestKeptPaths, kMaxValues / data.path_size());
  const Dataset with_histories = data.subset(evenly_spaced(real_paths(model, data, split, options.held_out), most));
  const Description description = describe_data(data, split, model);
  const Units units = choose_units(description, data);
  const Dataset real = without_outliers(with_histories.futures(), units);
  const Dataset generated =
      subject.sample(with_histories, std::min(most, std::max(kGeneratedPaths, options.learning_paths)));
  const Comparison comparison =
      compare(real, generated, blocks_of_generated(generated, model == nullptr ? shift_between(generated) : 0), units);

  Checks checks;
  // All of an array's paths must be valid, not only those that are compared.
  add_validity_checks(description, data.thinned(most), subject.array != nullptr ? *subject.array : generated, units,
                      checks);
  for (Index c = 0; c < data.channel_count(); ++c) {
    options.on_progress("statistics");
    if (units[c].constant) continue;
    add_marginal_checks(comparison, c, options.seed, checks);
    add_path_checks(comparison, c, checks);
  }
  if (!generated.labels.empty()) {
    add_label_checks(comparison, checks);
    if (data.context == 0) add_label_start_checks(data, generated, units, checks);
  }
  if (model != nullptr && data.context > 0) add_forecast_checks(*model, with_histories, units, options.seed, checks);
  if (origin != Origin::kOtherData && !split.train.empty()) {
    checks.push_back(copying_check(in_units(generated, units), comparison.generated.blocks().separate_paths, data,
                                   split.train, units, subject.device, options));
  }
  if (options.learning_paths > 0) {
    const auto part = [&](const std::vector<Index>& paths) {
      return in_units(
          without_outliers(data.subset(evenly_spaced(trained_among(paths, model, data), most)).futures(), units),
          units);
    };
    add_learnt_checks(comparison, part(split.train), part(split.test), subject.device, options, checks);
  }

  Assessment result{.notes = notes_on_data(model, data, origin, options.held_out),
                    .real_paths = real.paths(),
                    .generated_paths = generated.paths()};
  judge(checks);
  conclude(checks, result);
  const std::vector<Finding> found = findings(checks, result.verdict);
  for (const Finding& finding : found) result.findings.push_back(finding.text);
  result.charts = charts(comparison, found, options.shows_real_paths);
  return result;
}

}  // namespace

const Metric& Assessment::metric(std::string_view name) const {
  const auto found = std::ranges::find(metrics, name, &Metric::name);
  require(found != metrics.end(), "there is no metric '", name, "'");
  return *found;
}

Assessment evaluate(const Array& samples, const Dataset& data, const Split& split, const DevicePtr& device,
                    const EvaluationOptions& options) {
  data.check();
  require(data.context == 0, "samples in an array have no histories, so compare them without a context");
  Dataset all = Dataset::from_array(samples);
  require(all.points() == data.points() && all.channel_count() == data.channel_count() && all.paths() >= 2,
          "the samples have shape ", samples.shape(), ", and the data needs [2 or more, ", data.points(), ", ",
          data.channel_count(), "]");
  all.channels = data.channels;
  all.times = data.times;
  const auto sample = [&](const Dataset& /*real*/, Index count) { return all.thinned(count); };
  return assess({sample, nullptr, &all, device}, data, split, options);
}

Assessment evaluate(const Model& model, const Dataset& data, const Split& split, const EvaluationOptions& options) {
  data.check();
  require_same_shape(model, data);
  const auto sample = [&](const Dataset& real, Index count) { return sample_twins(model, real, count, options); };
  const Subject subject{sample, &model, nullptr, model.generator.networks.device()};
  if (data.condition_names == model.conditioning.names) return assess(subject, data, split, options);
  return assess(subject, with_conditions_in_order(model, data), split, options);
}

Assessment evaluate_after_training(const Model& model, const Dataset& data, const Split& split,
                                   EvaluationOptions options) {
  options.held_out = std::ssize(trained_among(split.test, &model, data)) >=
                     (data.overlaps() ? kFewestOverlappingHeldOut : kFewestHeldOut);
  Assessment assessment = evaluate(model, data, split, options);
  if (!options.held_out) {
    assessment.notes.emplace(
        assessment.notes.begin(),
        "There are too few test paths to judge by, so the real paths include those that training saw.");
  }
  return assessment;
}

}  // namespace fusde

#include <fusde/gan/evaluate.hpp>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include <fusde/core/error.hpp>

#include "comparison.hpp"

namespace fusde {
namespace {

constexpr Index kMaxValues = Index{1} << 23;  // on each side
constexpr Index kMaxBlocks = 512;
constexpr Index kGeneratedPaths = 8192;
constexpr Index kFewestHeldOut = 200;
constexpr Index kBlockWindows = 4;

// Gives `count` or fewer paths to set beside the futures of `real`.
using PathSupplier = std::function<Dataset(const Dataset& real, Index count)>;

void assign_blocks(Comparison& comparison) {
  const Dataset& real = comparison.real;
  const Index rows = real.first_rows.empty() ? 0 : *std::ranges::max_element(real.first_rows);
  const Index length = std::max(kBlockWindows * real.points(), rows / kMaxBlocks);
  // Windows from the same stretch of time go together, unless the series are too short to have several stretches.
  const bool by_time = rows >= 4 * length || (rows > 0 && std::ranges::is_sorted(real.first_rows));
  std::map<Index, Index> numbers;
  for (Index path = 0; path < real.paths(); ++path) {
    const Index key = by_time ? real.first_rows[path] / length : path * kMaxBlocks / real.paths();
    comparison.block_of.push_back(numbers.try_emplace(key, std::ssize(numbers)).first->second);
  }
  comparison.blocks = std::ssize(numbers);
}

void copy_gaps(const Dataset& real, Dataset& generated) {
  for (Index path = 0; path < generated.paths(); ++path) {
    const Index twin = path * real.paths() / generated.paths();
    for (Index i = 0; i < real.path_size(); ++i) {
      if (std::isnan(real.values[twin * real.path_size() + i])) generated.values[path * real.path_size() + i] = NAN;
    }
  }
}

// The data's own units, except that prices are compared by their logarithms, and wandering series from their starts.
std::vector<ChannelScaling> comparison_units(const Dataset& data, std::vector<std::string>& titles) {
  std::vector<ChannelScaling> units;
  for (const ChannelScaling& channel : choose_scaling(data)) {
    const bool logarithm = channel.warp == Warp::kLog && channel.scale > 0;
    const bool anchored = channel.anchored && !data.first_rows.empty() && channel.scale > 0;
    units.push_back({.warp = logarithm ? Warp::kLog : Warp::kNone, .anchored = anchored});
    titles.push_back(message(channel.name, logarithm ? ", logarithm" : "", anchored ? ", change since the start" : ""));
  }
  return units;
}

void conclude(Assessment& result) {
  std::map<Verdict, Index> counts;
  std::vector<std::string> failed;
  for (const Metric& metric : result.metrics) {
    ++counts[metric.verdict];
    if (metric.verdict == Verdict::kFail && std::ranges::count(failed, metric.name) == 0) failed.push_back(metric.name);
    if (metric.name == "zero_moves" && metric.verdict == Verdict::kFail && metric.real > metric.value) {
      result.notes.push_back(message(std::lround(100 * metric.real), "% of the moves of ", metric.channel,
                                     " are exactly zero, as in tick data. A diffusion cannot reproduce that; coarser "
                                     "steps would suit it better."));
    }
  }
  const Index judged = counts[Verdict::kPass] + counts[Verdict::kFail] + counts[Verdict::kTooLittleData];
  if (!failed.empty()) {
    result.verdict = Verdict::kFail;
    result.summary = message("The samples differ from the data on ", counts[Verdict::kFail], " of ", judged,
                             " checks: ", join(failed), ".");
  } else if (2 * counts[Verdict::kPass] <= judged) {
    result.verdict = Verdict::kTooLittleData;
    result.summary = message("No check fails, but ", counts[Verdict::kTooLittleData], " of ", judged,
                             " could not have shown a sizeable error.");
  } else {
    result.verdict = Verdict::kPass;
    result.summary = message("The samples match the data on ", counts[Verdict::kPass], " of ", judged, " checks",
                             counts[Verdict::kPass] < judged ? "; there is too little data for the rest." : ".");
  }
}

Assessment assess(const PathSupplier& sampler, const Model* forecaster, const Dataset& data, const Split& split,
                  const DevicePtr& device, const EvaluationOptions& options) {
  data.check();
  require(data.paths() >= 2,
          "an evaluation needs at least 2 real paths; a single long series must be cut into windows");
  require(options.learning_paths >= 0 && options.learning_paths <= 1 << 20,
          "the learning paths must be from 0 to 2^20");
  require(options.predicted_share > 0 && options.predicted_share < 1, "the predicted share must be between 0 and 1");
  Assessment result{};
  const Index most = std::max<Index>(64, kMaxValues / data.path_size());
  const bool held_out =
      options.held_out && std::ssize(split.test) >= (data.overlaps() ? 8 * kFewestHeldOut : kFewestHeldOut);
  if (options.held_out) {
    result.notes.emplace_back(
        held_out ? "The real paths are the test paths, which training never saw."
                 : "There are too few test paths to judge by, so the real paths include those that training saw.");
  }
  const auto thinned_part = [&](const std::vector<Index>& part) {
    std::vector<Index> chosen(std::min(most, std::ssize(part)));
    for (std::size_t i = 0; i < chosen.size(); ++i) chosen[i] = part[i * part.size() / chosen.size()];
    return data.subset(chosen);
  };
  const Dataset real = held_out ? thinned_part(split.test) : data.thinned(most);
  Comparison comparison{.real = real.futures()};
  comparison.generated = sampler(real, std::min(most, std::max(kGeneratedPaths, options.learning_paths)));
  copy_gaps(comparison.real, comparison.generated);
  assign_blocks(comparison);
  result.real_paths = comparison.real.paths();
  result.generated_paths = comparison.generated.paths();

  Dataset train = thinned_part(split.train).futures();
  Dataset test = thinned_part(split.test).futures();
  const auto rescale = [&](const std::vector<ChannelScaling>& scaling) {
    for (Dataset* part : {&comparison.real, &comparison.generated, &train, &test})
      *part = scaled(std::move(*part), scaling);
  };
  rescale(comparison_units(data, comparison.channel_titles));
  options.on_progress("statistics");
  result.metrics = path_metrics(comparison, options.seed);
  if (forecaster != nullptr)
    std::ranges::copy(forecast_metrics(*forecaster, real, options.seed), std::back_inserter(result.metrics));
  result.charts = charts(comparison);
  rescale(choose_scaling(train, Transform::kNone));
  std::ranges::copy(learnt_metrics(comparison, train, test, device, options), std::back_inserter(result.metrics));
  conclude(result);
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
  require(data.context == 0, "samples in an array have no histories, so compare them without a context");
  Dataset all = Dataset::from_array(samples);
  require(all.points() == data.points() && all.channel_count() == data.channel_count() && all.paths() >= 2,
          "the samples have shape ", samples.shape(), ", and the data needs [2 or more, ", data.points(), ", ",
          data.channel_count(), "]");
  require(samples.all_finite(), "the samples are not all finite");
  all.channels = data.channels;
  all.times = data.times;
  return assess([&](const Dataset& /*real*/, Index count) { return all.thinned(count); }, nullptr, data, split, device,
                options);
}

Assessment evaluate(const Model& model, const Dataset& data, const Split& split, const EvaluationOptions& options) {
  data.check();
  const Conditioning& conditioning = model.conditioning;
  require(conditioning.context == data.context && conditioning.names.size() == data.condition_names.size(),
          "the model takes a context of ", conditioning.context, " points and ", conditioning.names.size(),
          " conditions, and the data has ", data.context, " and ", data.condition_names.size());
  require(std::ssize(model.times) == data.points() - data.context && std::ssize(model.channels) == data.channel_count(),
          "the model makes paths of ", model.times.size(), " points and ", model.channels.size(),
          " channels, and the data's have ", data.points() - data.context, " and ", data.channel_count());
  for (Index i = 0; i < data.channel_count(); ++i) {
    const auto namesake = std::ranges::find(model.channels, data.channels[i], &ChannelScaling::name);
    require(namesake == model.channels.end() || model.channels[i].name == data.channels[i], "channel '",
            data.channels[i], "' has another place in the model than in the data");
  }
  const PathSupplier sampler = [&](const Dataset& real, Index count) {
    Dataset generated{.channels = real.channels, .times = real.times, .context = real.context};
    // A run of paths at a time, each with the label and conditions of the real path whose gaps it will get.
    const auto twin_of = [&](Index path) { return path * real.paths() / count; };
    const auto kind_of = [&](Index path) {
      if (conditioning.size() > 0) return twin_of(path);
      return real.labels.empty() || model.labels.empty() ? -1 : real.labels[twin_of(path)];
    };
    for (Index first = 0, end = 0; first < count; first = end) {
      while (end < count && kind_of(end) == kind_of(first)) ++end;
      options.on_progress("sampling");
      const SampleOptions sampling = sampling_like(model, real, twin_of(first), options.seed);
      const Array paths = model.sample({static_cast<std::uint64_t>(first), end - first}, sampling);
      require<NumericalError>(paths.all_finite(), "the model's samples are not all finite");
      const std::vector<double> values = paths.values<double>();
      const Index size = std::ssize(values) / (end - first);
      for (auto path = values.begin(); path != values.end(); path += size) {
        generated.values.insert(generated.values.end(), sampling.history.begin(), sampling.history.end());
        generated.values.insert(generated.values.end(), path, path + size);
      }
    }
    return generated.futures();
  };
  return assess(sampler, data.context > 0 ? &model : nullptr, data, split, model.generator.networks.device(), options);
}

}  // namespace fusde

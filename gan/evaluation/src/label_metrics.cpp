// A model that mixes its labels up matches the data as a whole, so each label is compared on its own.
#include <algorithm>
#include <tuple>

#include <fusde/gan/running_moments.hpp>

#include <fusde/gan/anonymous.hpp>

#include "statistic.hpp"

namespace fusde {
namespace {

// Looser than for all paths together, since a label has less data to be learnt from.
constexpr double kLabelLevelTolerance = 0.25;  // of the label's own standard deviation
constexpr double kLabelVolatilityTolerance = 0.2;
// Of the range of a label's values. The last of them, where samples begin, may lie past the last window.
constexpr double kLabelStartTolerance = 0.25;

std::vector<std::vector<Index>> paths_by_label(const Dataset& data) {
  std::vector<std::vector<Index>> paths(data.label_names.size());
  for (Index path = 0; path < std::ssize(data.labels); ++path) paths[data.labels[path]].push_back(path);
  return paths;
}

Statistic label_level(const Dataset& real, Index channel) {
  RunningMoments levels;
  for (Index i = channel; i < std::ssize(real.values); i += real.channel_count()) levels.add(real.values[i]);
  return {"label_level",
          [=](const Side& side, Index path, PairSums* sums) {
            for (const double value : side.series(path, channel)) sums->add(value);
          },
          &PairSums::mean, kLabelLevelTolerance * levels.deviation()};
}

}  // namespace

void add_label_checks(const Comparison& comparison, Checks& checks) {
  const auto real_paths = paths_by_label(comparison.real.data());
  const auto generated_paths = paths_by_label(comparison.generated.data());
  for (std::size_t label = 0; label < real_paths.size(); ++label) {
    if (real_paths[label].empty() || generated_paths[label].empty()) continue;
    const Dataset real = comparison.real.data().subset(real_paths[label]);
    const Dataset generated = comparison.generated.data().subset(generated_paths[label]);
    const Comparison own{
        {real, blocks_of_real(real)}, {generated, blocks_of_generated(generated, 0)}, comparison.units};
    for (Index c = 0; c < real.channel_count(); ++c) {
      if (own.units[c].constant) continue;
      Statistic moves = volatility(own, c);
      moves.name = "label_volatility";
      moves.tolerance = kLabelVolatilityTolerance;
      for (const Statistic& statistic : {label_level(real, c), moves}) {
        Check& check = checks.emplace_back(measure(own, c, statistic));
        check.role = Check::Role::kDetail;
        check.metric.detail = real.label_names[label];
        // A channel may be constant within each label, and then both its tolerance and its band are zero.
        check.metric.tolerance = std::max(check.metric.tolerance, comparison.rounding[c]);
      }
    }
  }
}

void add_label_start_checks(const Dataset& data, const Dataset& generated, const Units& units, Checks& checks) {
  const auto real_paths = paths_by_label(data);
  const auto generated_paths = paths_by_label(generated);
  for (Index label = 0; label < std::ssize(real_paths); ++label) {
    for (Index c = 0; c < data.channel_count(); ++c) {
      if (!units[c].from_start) continue;
      double low = data.last_values.empty() ? kNoValue : data.last_values[label * data.channel_count() + c];
      double high = low;
      for (const Index path : real_paths[label]) {
        low = std::fmin(low, data.at(path, 0, c));
        high = std::fmax(high, data.at(path, 0, c));
      }
      std::vector<double> starts;
      for (const Index path : generated_paths[label]) {
        if (std::isfinite(generated.at(path, 0, c))) starts.push_back(generated.at(path, 0, c));
      }
      if (starts.empty() || !(high > low)) continue;
      std::tie(low, high) = rounded_outwards(low, high);
      const double start = quantile_of(starts, 0.5);
      Metric metric{"label_start", units[c].name, start, std::clamp(start, low, high), low, high};
      metric.tolerance = kLabelStartTolerance * (high - low);
      metric.verdict = std::abs(start - metric.real) > metric.tolerance ? Verdict::kFail : Verdict::kPass;
      metric.detail = data.label_names[label];
      checks.push_back({.metric = metric, .channel = c, .role = Check::Role::kDetail});
    }
  }
}

}  // namespace fusde

#include "validity.hpp"

#include <algorithm>

namespace fusde {
namespace {

// Where real paths break a rule too, their share is rough: one odd row is in many windows. So samples fail only at
// several times that share, and by more paths than chance would add.
constexpr double kTimesRealShare = 3;
constexpr double kCountErrors = 4;

std::vector<BrokenRule> broken_rules(const Description& description, const Dataset& paths, const Units& units) {
  std::vector<BrokenRule> broken = rules_broken_by(description, paths);
  for (Index c = 0; c < paths.channel_count(); ++c) {
    const auto breaks = [&](double value) { return std::isinf(value) || (std::isnan(value) && !units[c].has_gaps); };
    Index count = 0;
    for (Index path = 0; path < paths.paths(); ++path) {
      Index point = 0;
      while (point < paths.points() && !breaks(paths.at(path, point, c))) ++point;
      if (point < paths.points()) ++count;
    }
    if (count > 0)
      broken.push_back({units[c].name, "finite", static_cast<double>(count) / static_cast<double>(paths.paths())});
  }
  return broken;
}

}  // namespace

void add_validity_checks(const Description& description, const Dataset& real, const Dataset& generated,
                         const Units& units, Checks& checks) {
  const std::vector<BrokenRule> by_samples = broken_rules(description, generated, units);
  if (by_samples.empty()) {
    checks.push_back({{.name = "invalid_samples", .value = 0, .real = 0, .verdict = Verdict::kPass}});
    return;
  }
  const std::vector<BrokenRule> by_data = broken_rules(description, real, units);
  for (const BrokenRule& broken : by_samples) {
    const auto same = std::ranges::find_if(
        by_data, [&](const BrokenRule& other) { return other.channel == broken.channel && other.rule == broken.rule; });
    Metric metric{"invalid_samples", broken.channel, broken.share, same == by_data.end() ? 0 : same->share};
    metric.detail = broken.rule;
    metric.tolerance = (kTimesRealShare - 1) * metric.real +
                       kCountErrors * std::sqrt(metric.real / static_cast<double>(generated.paths()));
    metric.verdict = metric.value > metric.real + metric.tolerance ? Verdict::kFail : Verdict::kPass;
    const auto channel = std::ranges::find(units, broken.channel, &ChannelUnit::name);
    checks.push_back({metric, channel == units.end() ? -1 : channel - units.begin()});
  }
}

}  // namespace fusde

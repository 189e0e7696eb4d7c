// A description's rules, each in words and as a check.
#include <functional>
#include <limits>

#include <fusde/core/names.hpp>
#include <fusde/gan/channel_formulas.hpp>
#include <fusde/gan/description.hpp>

namespace fusde {
namespace {

struct StatedRule {
  std::string words;
  /// Of a row, and the channel's last value before it, which is NaN at first.
  std::function<bool(std::span<const double> row, double before)> broken;
  bool certain = true;  ///< Whether any samples of this data must keep it.
};

double rounding_of(double value) { return 2 * std::numeric_limits<float>::epsilon() * std::abs(value); }

std::string others_of(const Description& description, const Channel& channel) {
  std::vector<std::string> names;
  for (const Index other : channel.others) names.push_back(description.channels[other].name);
  return join(names, " and ");
}

std::vector<StatedRule> rules_of(const Description& description, Index i) {
  const Channel& channel = description.channels[i];
  std::vector<StatedRule> rules;
  const auto of_value = [&](std::string words, auto broken, bool certain = true) {
    rules.push_back({std::move(words),
                     [=](std::span<const double> row, double before) { return broken(row[i], before); }, certain});
  };
  const double lower = channel.least();
  const double upper = channel.upper;
  const double step = channel.step;
  if (channel.scale == 0 && channel.relation == Relation::kNone && !channel.fixed)
    of_value("always " + shortest_text(channel.start),
             [at = channel.start](double x, double) { return std::abs(x - at) > rounding_of(at); });
  const bool certain_sign = !channel.sign_by_chance || root_of(description.channels, i).warp == Warp::kLog;
  if (lower > 0 && (lower < 1e-30 || lower == step)) {
    of_value(
        "positive", [](double x, double) { return x <= 0; }, certain_sign);
  } else if (std::isfinite(lower)) {
    of_value(
        "at least " + shortest_text(lower), [=](double x, double) { return x < lower - rounding_of(lower); },
        certain_sign);
  }
  if (std::isfinite(upper)) {
    of_value(
        "at most " + shortest_text(upper), [=](double x, double) { return x > upper + rounding_of(upper); },
        upper != 0 || certain_sign);
  }
  // Samples need not be rounded to a grid that is too fine to matter.
  if (step > 0) {
    of_value(
        step == 1 ? "whole numbers" : "multiples of " + shortest_text(step),
        [=](double x, double) { return std::abs(x - step * std::round(x / step)) > rounding_of(x) + 1e-9 * step; },
        step >= 1 || channel.stickiness > 0 || (channel.warp == Warp::kBands && channel.others.empty()));
  }
  if (channel.fixed) of_value("fixed within a path", [](double x, double before) { return std::abs(x - before) > 0; });
  if (channel.direction == Direction::kRising)
    of_value("never falling", [](double x, double before) { return x < before; });
  if (channel.direction == Direction::kFalling)
    of_value("never rising", [](double x, double before) { return x > before; });
  if (channel.relation == Relation::kNone || channel.relation == Relation::kFollows) return rules;
  const bool copy = channel.relation == Relation::kCopy;
  const char* verb = copy ? "equal to " : channel.relation == Relation::kAbove ? "never below " : "never above ";
  rules.push_back({verb + others_of(description, channel), [&channel, i, copy](std::span<const double> row, double) {
                     return std::ranges::any_of(channel.others, [&](Index other) {
                       const double gap = formulas::side_of(channel) * (row[i] - row[other]);
                       return (copy ? std::abs(gap) : -gap) > rounding_of(row[i]);
                     });
                   }});
  return rules;
}

}  // namespace

std::string describe_in_words(const Description& description, Index i) {
  const Channel& channel = description.channels.at(i);
  const auto& categories = description.reading.categories;
  std::vector<std::string> parts;
  for (const StatedRule& rule : rules_of(description, i)) parts.push_back(rule.words);
  if (!categories.empty() && !categories[i].empty()) {
    parts = {"codes from 0 for " + join(categories[i])};
    if (channel.fixed) parts.emplace_back("fixed within a path");
  }
  if (channel.relation == Relation::kFollows) parts.push_back("follows " + others_of(description, channel));
  if (channel.stickiness > 0) parts.emplace_back("often stays where it is");
  if (channel.anchored && channel.scale > 0 && description.conditioning.context == 0) {
    std::vector<double> starts;
    for (const Scaling& scaling : channel.by_label) starts.push_back(scaling.start);
    const bool one_start = std::ranges::count(starts, channel.start) == std::ssize(starts);
    parts.push_back(message("modelled by its ", channel.warp == Warp::kLog ? "ratio to" : "change since",
                            " a start at ", one_start ? shortest_text(channel.start) : "its label's last value"));
  }
  return parts.empty() ? "any number" : join(parts, "; ");
}

std::vector<BrokenRule> rules_broken_by(const Description& description, const Dataset& paths) {
  std::vector<BrokenRule> found;
  for (Index i = 0; i < paths.channel_count(); ++i) {
    for (const StatedRule& rule : rules_of(description, i)) {
      Index breakers = 0;
      for (Index path = 0; rule.certain && path < paths.paths(); ++path) {
        double before = NAN;
        bool broken = false;
        for (Index point = 0; point < paths.points() && !broken; ++point) {
          const std::span<const double> row = paths.row_of(path, point);
          if (std::isnan(row[i])) continue;
          broken = rule.broken(row, before);
          before = row[i];
        }
        breakers += broken ? 1 : 0;
      }
      if (breakers > 0)
        found.push_back(
            {paths.channels[i], rule.words, static_cast<double>(breakers) / static_cast<double>(paths.paths())});
    }
  }
  return found;
}

}  // namespace fusde

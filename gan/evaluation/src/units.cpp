#include "units.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fusde/core/error.hpp>
#include <fusde/gan/running_moments.hpp>

#include "comparison.hpp"

namespace fusde {
namespace {

// Each of two values may be off by an ulp or two, and so may the starts that they are measured from.
constexpr double kFloatRounding = 0x1p-21;
constexpr double kDoubleRounding = 0x1p-46;  // more ulps, since text and logarithms lose some
// Wilder values could overflow the learners' float32, and would teach them nothing more.
constexpr double kMostDeviations = 1000;

bool fits_float(const Dataset& paths, Index channel) {
  for (Index i = channel; i < std::ssize(paths.values); i += paths.channel_count()) {
    if (std::abs(paths.values[i] - static_cast<float>(paths.values[i])) > 0) return false;
  }
  return true;
}

}  // namespace

std::string ChannelUnit::title() const {
  return message(name, logarithm ? ", logarithm" : "", from_start ? ", change since the start" : "");
}

Description describe_data(const Dataset& data, const Split& split, const Model* model) {
  const bool same_names = model != nullptr && std::ranges::equal(model->channels, data.channels, {}, &Channel::name);
  const std::vector<std::string> overrules = same_names ? model->overrules : std::vector<std::string>();
  const Split fitted = split.train.empty() ? Split{evenly_spaced(data.paths(), data.paths())} : split;
  if (data.context == 0) return describe(data, fitted, Transform::kAuto, overrules);
  // With a context, every channel would be anchored.
  Dataset whole = data;
  whole.context = 0;
  return describe(whole, fitted, Transform::kAuto, overrules);
}

Units choose_units(const Description& description, const Dataset& data) {
  Units units;
  for (Index c = 0; c < data.channel_count(); ++c) {
    const Channel& channel = description.channels[c];
    const Channel& root = root_of(description.channels, c);
    const bool wanders = root.scale > 0 && root.anchored;
    units.push_back(
        {.name = channel.name,
         .logarithm = wanders && root.warp == Warp::kLog && (channel.lower >= 0 || channel.relation == Relation::kCopy),
         .from_start = wanders && !data.first_rows.empty(),
         .constant = root.scale == 0,
         .sound_values = {channel.outliers_below, channel.outliers_above},
         .longest_move = root.outlying_move});
  }
  for (std::size_t i = 0; i < data.values.size(); ++i) {
    if (std::isnan(data.values[i])) units[i % units.size()].has_gaps = true;
  }
  return units;
}

Dataset without_outliers(Dataset paths, const Units& units) {
  for (Index c = 0; c < paths.channel_count(); ++c) {
    const ChannelUnit& unit = units[c];
    const bool has_outliers = std::isfinite(std::min({-unit.sound_values[0], unit.sound_values[1], unit.longest_move}));
    for (Index path = 0; has_outliers && path < paths.paths(); ++path) {
      double before = kNoValue;
      bool jumped = false;
      for (Index point = 0; point < paths.points(); ++point) {
        double& value = paths.at(path, point, c);
        if (value < unit.sound_values[0] || value > unit.sound_values[1]) value = kNoValue;
        const double level = unit.logarithm ? std::log(value) : value;
        if (std::isfinite(level)) jumped = std::abs(level - std::exchange(before, level)) > unit.longest_move || jumped;
        if (jumped) value = kNoValue;
      }
    }
  }
  return paths;
}

Dataset in_units(Dataset paths, const Units& units) {
  for (Index path = 0; path < paths.paths(); ++path) {
    for (Index c = 0; c < paths.channel_count(); ++c) {
      double origin = units[c].from_start ? kNoValue : 0;
      for (Index point = 0; point < paths.points(); ++point) {
        double& value = paths.at(path, point, c);
        if (units[c].logarithm) value = std::log(value);
        if (!std::isfinite(value)) value = kNoValue;
        if (std::isnan(origin)) origin = value;
        value -= origin;
      }
    }
  }
  return paths;
}

double rounding_in_unit(const Dataset& real, const Dataset& generated, Index channel, const ChannelUnit& unit) {
  const double relative =
      fits_float(real, channel) || fits_float(generated, channel) ? kFloatRounding : kDoubleRounding;
  if (unit.logarithm) return relative;
  std::vector<double> sizes;
  for (Index i = channel; i < std::ssize(real.values); i += real.channel_count()) {
    if (!std::isnan(real.values[i])) sizes.push_back(std::abs(real.values[i]));
  }
  // Not the largest, which may be a typing error.
  return sizes.empty() ? 0 : relative * quantile_of(sizes, 0.99);
}

Standardiser::Standardiser(const Dataset& reference) {
  for (Index c = 0; c < reference.channel_count(); ++c) {
    RunningMoments moments;
    for (Index i = c; i < std::ssize(reference.values); i += reference.channel_count())
      moments.add(reference.values[i]);
    means_.push_back(moments.mean());
    gains_.push_back(moments.deviation() > 0 ? 1 / moments.deviation() : 0);
  }
}

Dataset Standardiser::operator()(Dataset paths) const {
  for (std::size_t i = 0; i < paths.values.size(); ++i) {
    const std::size_t c = i % means_.size();
    paths.values[i] = std::clamp((paths.values[i] - means_[c]) * gains_[c], -kMostDeviations, kMostDeviations);
  }
  return paths;
}

std::vector<double> history_for(const Model& model, const Dataset& real, Index path) {
  std::vector<double> history(real.history_of(path).begin(), real.history_of(path).end());
  const Index width = real.channel_count();
  for (Index i = 0; i < std::ssize(history); ++i) {
    if (!model.channels[i % width].takes(history[i])) history[i] = kNoValue;
  }
  const auto lacks = [&](Index c) { return std::isnan(last_own_value(model.channels, c, history)); };
  // As in training, a channel with no history is taken from its first value.
  for (Index c = 0; real.context > 0 && c < width; ++c) {
    if (!lacks(c)) continue;
    std::vector<Index> needed = model.channels[c].others;
    needed.push_back(c);
    for (const Index other : needed) {
      double& last = history.end()[other - width];
      for (const double value :
           {last_value(history, width, other), first_value(real, path, other), root_of(model.channels, other).start}) {
        if (std::isnan(last) && model.channels[other].takes(value)) last = value;
      }
    }
  }
  return history;
}

}  // namespace fusde

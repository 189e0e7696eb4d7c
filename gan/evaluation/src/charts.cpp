// The numbers behind a report's figures.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <fusde/core/error.hpp>
#include <fusde/gan/anonymous.hpp>
#include <fusde/gan/running_moments.hpp>

#include "findings.hpp"
#include "marginals.hpp"
#include "statistic.hpp"

namespace fusde {
namespace {

// These keep a report legible, and its file near a megabyte.
constexpr Index kMaxChartedChannels = 12;
constexpr Index kMaxChartPoints = 128;
constexpr Index kShownPaths = 10;
constexpr Index kBins = 30;
constexpr Index kMaxLag = 24;
// From fewer values, neighbouring quantiles could be solved for one of them.
constexpr Index kFewestCharted = 2 * kNeighbours;
constexpr Index kFewestFeatured = 3;  // one row

using Source = Curve::Source;

std::vector<double> sorted_values(const Dataset& data, Index point, Index channel) {
  std::vector<double> values;
  for (Index path = 0; path < data.paths(); ++path) {
    if (!std::isnan(data.at(path, point, channel))) values.push_back(data.at(path, point, channel));
  }
  std::ranges::sort(values);
  return values;
}

double quantile(const std::vector<double>& sorted, double level) {
  if (std::ssize(sorted) < kFewestCharted) return NAN;
  return mean_near(sorted, std::llround(level * static_cast<double>(sorted.size() - 1)));
}

class ChannelCharts {
 public:
  ChannelCharts(const Comparison& comparison, Index channel, std::vector<Chart>& charts)
      : comparison_(comparison), channel_(channel), charts_(charts) {
    const Index total = comparison.real.data().points();
    const Index count = std::min(total, kMaxChartPoints);
    for (Index i = 0; i < count; ++i) {
      points_.push_back(i * (total - 1) / (count - 1));
      times_.push_back(comparison.real.data().times[points_.back()]);
      for (const Source source : {Source::kReal, Source::kGenerated})
        sorted_[source].push_back(sorted_values(side(source).data(), points_.back(), channel));
    }
  }

  void add_all(bool shows_real_paths) {
    add(kPathsChart, "time", [&](Source source, std::vector<Curve>& curves) {
      if (source == Source::kGenerated || shows_real_paths) add_paths(source, curves);
    });
    add(kFanChart, "time", [&](Source source, std::vector<Curve>& curves) { add_fan(source, curves); });
    for (const bool spread : {false, true}) {
      add(spread ? kVolatilityChart : "Drift of each step", "time",
          [&](Source source, std::vector<Curve>& curves) { curves.push_back(step_moments(source, spread)); });
    }
    for (const bool squares : {false, true}) {
      add(squares ? kClusteringChart : kMemoryChart, "lag",
          [&](Source source, std::vector<Curve>& curves) { curves.push_back(autocorrelations(source, squares)); });
    }
    add(kMovesChart, "standard normal quantile",
        [&](Source source, std::vector<Curve>& curves) { curves.push_back(move_quantiles(source)); });
    if (comparison_.units.size() > 1) {
      add(kPairsChart, "channel number",
          [&](Source source, std::vector<Curve>& curves) { curves.push_back(pair_correlations(source)); });
    }
    add_distances();
    for (const double fraction : kHorizonFractions) {
      add(message("Density at ", 100 * fraction, "% of the horizon"), "value",
          [&](Source source, std::vector<Curve>& curves) {
            curves.push_back(density(source, comparison_.point_at(fraction)));
          });
    }
  }

 private:
  const Side& side(Source source) const { return source == Source::kReal ? comparison_.real : comparison_.generated; }
  std::string section() const { return comparison_.units[channel_].title(); }

  template <class AddCurves>
  void add(std::string_view title, const char* x_label, const AddCurves& add_curves) {
    Chart& chart = charts_.emplace_back(Chart{section(), std::string(title), x_label});
    for (const Source source : {Source::kReal, Source::kGenerated}) add_curves(source, chart.curves);
  }

  void add_paths(Source source, std::vector<Curve>& curves) const {
    const Dataset shown = side(source).data().thinned(kShownPaths);
    for (Index path = 0; path < shown.paths(); ++path) {
      Curve& curve = curves.emplace_back(Curve{source, times_});
      for (const Index point : points_) curve.y.push_back(shown.at(path, point, channel_));
    }
  }

  void add_fan(Source source, std::vector<Curve>& curves) const {
    for (const double level : {0.05, 0.25, 0.5}) {
      Curve& curve = curves.emplace_back(Curve{source, times_});
      for (const std::vector<double>& sorted : sorted_.at(source)) {
        curve.y.push_back(quantile(sorted, level));
        if (level < 0.5) curve.upper.push_back(quantile(sorted, 1 - level));
      }
    }
  }

  Curve step_moments(Source source, bool spread) const {
    const Dataset& data = side(source).data();
    Curve curve{source, {times_.begin(), times_.end() - 1}};
    for (const Index point : std::span(points_).first(points_.size() - 1)) {
      RunningMoments moments;
      for (Index path = 0; path < data.paths(); ++path)
        moments.add(data.at(path, point + 1, channel_) - data.at(path, point, channel_));
      curve.y.push_back(moments.count() < kFewestCharted ? NAN : spread ? moments.deviation() : moments.mean());
    }
    return curve;
  }

  Curve autocorrelations(Source source, bool squares) const {
    Curve curve{source};
    for (Index lag = 1; lag <= std::min(kMaxLag, side(source).data().points() / 2); ++lag) {
      curve.x.push_back(static_cast<double>(lag));
      curve.y.push_back(correlation_of(side(source), paired_moves(channel_, channel_, lag, squares, squares)));
    }
    return curve;
  }

  // On this axis a normal law is a straight line, and the tails get room.
  Curve move_quantiles(Source source) const {
    std::vector<double> moves = side(source).moves(channel_);
    std::ranges::sort(moves);
    Curve curve{source};
    for (Index i = -6; i <= 6; ++i) {
      curve.x.push_back(static_cast<double>(i) / 2);
      curve.y.push_back(quantile(moves, std::erfc(-curve.x.back() / std::sqrt(2.0)) / 2));
    }
    return curve;
  }

  Curve pair_correlations(Source source) const {
    Curve curve{source};
    for (Index other = 0; other < std::ssize(comparison_.units); ++other) {
      curve.x.push_back(static_cast<double>(other + 1));
      curve.y.push_back(correlation_of(side(source), paired_moves(channel_, other, 0)));
    }
    return curve;
  }

  void add_distances() {
    Curve ks{Source::kComparison, times_};
    Curve wasserstein = ks;
    for (const Index point : points_) {
      const MarginalDistance distance = marginal_distance(comparison_, point, channel_);
      ks.y.push_back(distance.ks);
      wasserstein.y.push_back(distance.wasserstein);
    }
    charts_.push_back({section(), "KS distance", "time", {ks}});
    charts_.push_back({section(), "Wasserstein distance, in standard deviations", "time", {wasserstein}});
  }

  Curve density(Source source, Index point) const {
    const std::vector<double> real = sorted_values(comparison_.real.data(), point, channel_);
    const std::vector<double> values = sorted_values(side(source).data(), point, channel_);
    const double width = (quantile(real, 0.995) - quantile(real, 0.005)) / (kBins - 4);
    Curve curve{source};
    for (Index bin = 0; bin < kBins && width > 0; ++bin) {
      const double left = quantile(real, 0.005) + static_cast<double>(bin - 2) * width;
      const auto count = std::ranges::lower_bound(values, left + width) - std::ranges::lower_bound(values, left);
      curve.x.push_back(left + width / 2);
      curve.y.push_back(static_cast<double>(count) / (static_cast<double>(values.size()) * width));
    }
    return curve;
  }

  const Comparison& comparison_;
  Index channel_;
  std::vector<Chart>& charts_;
  std::vector<Index> points_;
  std::vector<double> times_;
  std::map<Source, std::vector<std::vector<double>>> sorted_;
};

}  // namespace

std::vector<Chart> charts(const Comparison& comparison, const std::vector<Finding>& found, bool shows_real_paths) {
  std::set<Index> channels;
  std::set<std::pair<Index, std::string_view>> featured;
  for (const Finding& finding : found) {
    if (finding.channel < 0) continue;
    channels.insert(finding.channel);
    featured.emplace(finding.channel, finding.chart);
  }
  for (Index c = 0; c < std::ssize(comparison.units) && std::ssize(channels) < kMaxChartedChannels; ++c) {
    if (!comparison.units[c].constant) channels.insert(c);
  }
  for (const std::string_view title : {kPathsChart, kFanChart, kMovesChart}) {
    if (channels.empty() || std::ssize(featured) >= kFewestFeatured) break;
    featured.emplace(featured.empty() ? *channels.begin() : featured.begin()->first, title);
  }
  std::vector<Chart> result;
  for (const Index channel : channels) {
    const std::size_t first = result.size();
    ChannelCharts(comparison, channel, result).add_all(shows_real_paths);
    for (Chart& chart : std::span(result).subspan(first)) chart.featured = featured.contains({channel, chart.title});
  }
  return result;
}

}  // namespace fusde

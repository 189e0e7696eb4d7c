// The numbers behind a report's figures.
#include <algorithm>
#include <utility>

#include <fusde/core/error.hpp>

#include <fusde/gan/running_moments.hpp>
#include "comparison.hpp"

namespace fusde {
namespace {

constexpr Index kMaxChartedChannels = 12;
constexpr Index kMaxChartPoints = 128;
constexpr Index kShownPaths = 10;
constexpr Index kBins = 30;
constexpr Index kMaxLag = 24;

using Source = Curve::Source;

double quantile(const std::vector<double>& sorted, double level) {
  return sorted.empty() ? NAN : sorted[std::llround(level * static_cast<double>(sorted.size() - 1))];
}

class ChannelCharts {
 public:
  ChannelCharts(const Comparison& comparison, Index channel, std::vector<Chart>& charts)
      : comparison_(comparison), channel_(channel), charts_(charts) {
    const Index total = comparison.real.points();
    const Index count = std::min(total, kMaxChartPoints);
    for (Index i = 0; i < count; ++i) {
      points_.push_back(i * (total - 1) / (count - 1));
      times_.push_back(comparison.real.times[points_.back()]);
      for (const Source source : {Source::kReal, Source::kGenerated})
        sorted_[source].push_back(sorted_values(side(source), points_.back(), channel));
    }
  }

  void add_all() {
    add("Paths", "time", [&](Source source, std::vector<Curve>& curves) { add_paths(source, curves); });
    add("Median, and 50% and 90% bands", "time",
        [&](Source source, std::vector<Curve>& curves) { add_fan(source, curves); });
    for (const bool spread : {false, true}) {
      add(spread ? "Volatility of each step" : "Drift of each step", "time",
          [&](Source source, std::vector<Curve>& curves) { curves.push_back(step_moments(source, spread)); });
    }
    for (const bool squares : {false, true}) {
      add(squares ? "Autocorrelation of squared increments" : "Autocorrelation of increments", "lag",
          [&](Source source, std::vector<Curve>& curves) { curves.push_back(autocorrelations(source, squares)); });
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
  const Dataset& side(Source source) const {
    return source == Source::kReal ? comparison_.real : comparison_.generated;
  }

  template <class AddCurves>
  void add(const std::string& title, const char* x_label, const AddCurves& add_curves) {
    Chart& chart = charts_.emplace_back(Chart{comparison_.channel_titles[channel_], title, x_label});
    for (const Source source : {Source::kReal, Source::kGenerated}) add_curves(source, chart.curves);
  }

  void add_paths(Source source, std::vector<Curve>& curves) const {
    const Dataset shown = side(source).thinned(kShownPaths);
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
    const Dataset& data = side(source);
    Curve curve{source, {times_.begin(), times_.end() - 1}};
    for (const Index point : std::span(points_).first(points_.size() - 1)) {
      RunningMoments moments;
      for (Index path = 0; path < data.paths(); ++path)
        moments.add(data.at(path, point + 1, channel_) - data.at(path, point, channel_));
      curve.y.push_back(moments.count() < 2 ? NAN : spread ? moments.deviation() : moments.mean());
    }
    return curve;
  }

  Curve autocorrelations(Source source, bool squares) const {
    Curve curve{source};
    for (Index lag = 1; lag <= std::min(kMaxLag, side(source).points() / 2); ++lag) {
      curve.x.push_back(static_cast<double>(lag));
      curve.y.push_back(increment_autocorrelation(side(source), channel_, lag, squares));
    }
    return curve;
  }

  void add_distances() {
    Curve ks{Source::kComparison, times_};
    Curve wasserstein = ks;
    for (std::size_t i = 0; i < points_.size(); ++i) {
      const MarginalDistance distance = marginal_distance(sorted_[Source::kReal][i], sorted_[Source::kGenerated][i]);
      ks.y.push_back(distance.ks);
      wasserstein.y.push_back(distance.wasserstein);
    }
    charts_.push_back({comparison_.channel_titles[channel_], "KS distance", "time", {ks}});
    charts_.push_back(
        {comparison_.channel_titles[channel_], "Wasserstein distance, in standard deviations", "time", {wasserstein}});
  }

  Curve density(Source source, Index point) const {
    const std::vector<double> real = sorted_values(comparison_.real, point, channel_);
    const std::vector<double> values = sorted_values(side(source), point, channel_);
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

std::vector<Chart> charts(const Comparison& comparison) {
  std::vector<Chart> result;
  for (Index channel = 0; channel < std::min(comparison.real.channel_count(), kMaxChartedChannels); ++channel) {
    ChannelCharts(comparison, channel, result).add_all();
  }
  return result;
}

}  // namespace fusde

#include "findings.hpp"

#include <algorithm>
#include <iomanip>

#include <fusde/core/error.hpp>
#include <fusde/gan/report.hpp>

namespace fusde {
namespace {

constexpr std::size_t kMostFindings = 5;  // the rest are usually their consequences
constexpr std::size_t kMostNames = 3;

std::string percent(double share) {
  return share >= 0.095 ? message(std::llround(100 * share), '%') : message(std::setprecision(2), 100 * share, '%');
}

std::string two_places(double value) {
  return message(std::fixed, std::setprecision(2), std::round(100 * value) / 100 + 0.0);
}

std::string too_large_or_small(const Metric& m) {
  const double ratio = m.value / m.real;
  if (!std::isfinite(ratio)) return "not zero, as they are in the data";
  if (ratio >= 2) return message(std::setprecision(3), ratio, " times as large as in the data");
  return percent(std::abs(ratio - 1)) + (ratio < 1 ? " too small" : " too large");
}

std::string against(const Metric& m, std::string (*text)(double)) {
  return message(text(m.value), ", against ", text(m.real), " in the data");
}

const char* how_often(const Metric& m) { return m.value < m.real ? " too seldom" : " too often"; }

std::string lag_of(const Metric& m) { return m.name.substr(m.name.rfind('_') + 1); }

// Metrics that tell of one fault, and share a sentence.
struct Topic {
  std::vector<std::string_view> prefixes;
  std::string_view chart;
  std::string (*sentence)(const Metric&);
  bool decisive = false;  // comes first, however small
};

const std::vector<Topic>& topics() {
  using M = const Metric&;
  static const std::vector<Topic> kTopics{
      {{"invalid_samples"},
       kPathsChart,
       [](M m) {
         return message(percent(m.value), " of the samples are invalid: ", m.channel, " should be ", m.detail);
       },
       true},
      {{"nearest_training_path"},
       kPathsChart,
       [](M m) { return message("About ", percent(m.value - m.real), " of the samples are copies of training paths"); },
       true},
      {{"largest_move"},
       kMovesChart,
       [](M m) {
         return message("Some samples of ", m.channel, " explode: their largest move is ", against(m, number_text));
       },
       true},
      {{"volatility"},
       kVolatilityChart,
       [](M m) { return message("Moves of ", m.channel, " are ", too_large_or_small(m)); }},
      {{"ks", "wasserstein"},
       kFanChart,
       [](M m) {
         return m.name == "wasserstein"
                    ? message("Values of ", m.channel, " are off by ", two_places(m.value),
                              " standard deviations on average")
                    : message(m.name == "ks" ? "Values of " : "Starts of ", m.channel,
                              " are spread unlike the data's, by up to ", percent(m.value), " of the paths");
       }},
      {{"lower_tail", "upper_tail", "moves_beyond_3_sd"},
       kMovesChart,
       [](M m) {
         const char* moves = m.name == "lower_tail" ? "falls" : m.name == "upper_tail" ? "rises" : "moves";
         return message("Large ", moves, " of ", m.channel, " come", how_often(m), ": their share is ",
                        against(m, percent));
       }},
      {{"increment_kurtosis"},
       kMovesChart,
       [](M m) {
         return message("The tails of ", m.channel, " are too ", m.value < m.real ? "thin" : "fat",
                        ": the kurtosis is ", against(m, number_text));
       }},
      {{"cross_correlation"},
       kPairsChart,
       [](M m) { return message("Moves of ", m.channel, " have a correlation of ", against(m, two_places)); }},
      {{"increment_autocorrelation"},
       kMemoryChart,
       [](M m) {
         return message("Moves of ", m.channel, " at lag ", lag_of(m), " have a correlation of ",
                        against(m, two_places));
       }},
      {{"squared_increment_autocorrelation"},
       kClusteringChart,
       [](M m) {
         return message("Large moves of ", m.channel, " come in clusters", how_often(m), ": squares at lag ", lag_of(m),
                        " have a correlation of ", against(m, two_places));
       }},
      {{"leverage"},
       kPathsChart,
       [](M m) {
         return message("A move of ", m.channel, " and the size of the next have a correlation of ",
                        against(m, two_places));
       }},
      {{"zero_moves"},
       kMovesChart,
       [](M m) {
         return message("The share of steps on which ", m.channel, " stands still is ", against(m, percent));
       }},
      {{"mean_crossings"},
       kPathsChart,
       [](M m) {
         return message("Paths of ", m.channel, " cross the mean", how_often(m), ": their share of the steps is ",
                        against(m, percent));
       }},
      {{"drawdown"},
       kPathsChart,
       [](M m) { return message("Falls of ", m.channel, " from a peak are ", too_large_or_small(m)); }},
      {{"label_level"},
       kFanChart,
       [](M m) {
         return message("For the label ", m.detail, ", the mean of ", m.channel, " is ", against(m, number_text));
       }},
      {{"label_start"},
       kPathsChart,
       [](M m) {
         return message("For the label ", m.detail, ", ", m.channel, " starts at ", number_text(m.value),
                        ", but the data lies from ", number_text(m.low), " to ", number_text(m.high));
       }},
      {{"label_volatility"},
       kVolatilityChart,
       [](M m) {
         return message("For the label ", m.detail, ", moves of ", m.channel, " are ", too_large_or_small(m));
       }},
      {{"forecast_coverage_90"},
       kFanChart,
       [](M m) {
         return message("The 90% forecast bands of ", m.channel, " hold ", percent(m.value), " of what happened");
       }},
      {{"classification"},
       kPathsChart,
       [](M /*m*/) { return message("A classifier can tell the samples from real paths"); }},
      {{"prediction"},
       kPathsChart,
       [](M m) {
         return message("A predictor errs ", percent(m.value / m.real - 1), " more if it learns from the samples");
       }},
  };
  return kTopics;
}

// Each once, and only the first few.
std::string some_channels(std::span<const Check* const> checks, const std::string& except = "") {
  std::vector<std::string> names;
  for (const Check* check : checks) {
    const std::string& name = check->metric.channel;
    if (name != except && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  if (names.size() <= kMostNames) return join(names);
  return message(join(std::span(names).first(kMostNames)), " and ", names.size() - kMostNames, " more");
}

std::vector<Finding> failures(const Checks& checks) {
  std::vector<std::pair<double, Finding>> ranked;
  for (const Topic& topic : topics()) {
    std::vector<const Check*> failed;
    for (const Check& check : checks) {
      const auto names_it = [&](std::string_view prefix) { return check.metric.name.starts_with(prefix); };
      if (check.metric.verdict == Verdict::kFail && std::ranges::any_of(topic.prefixes, names_it))
        failed.push_back(&check);
    }
    if (failed.empty()) continue;
    std::ranges::stable_sort(failed, std::greater(), [](const Check* check) {
      return std::pair(severity(check->metric), check->metric.value);
    });
    const Check& worst = *failed.front();
    const std::string others = some_channels(failed, worst.metric.channel);
    ranked.emplace_back(topic.decisive ? HUGE_VAL : severity(worst.metric),
                        Finding{topic.sentence(worst.metric) + (others.empty() ? "." : " (also off: " + others + ")."),
                                worst.channel, topic.chart});
  }
  std::ranges::stable_sort(ranked, std::greater(), &std::pair<double, Finding>::first);
  std::vector<Finding> found;
  for (std::size_t i = 0; i < std::min(ranked.size(), kMostFindings); ++i) found.push_back(ranked[i].second);
  return found;
}

}  // namespace

std::vector<Finding> findings(const Checks& checks, Verdict verdict) {
  if (verdict == Verdict::kFail) return failures(checks);
  if (verdict == Verdict::kPass) return {{"No check finds a difference that is both sizeable and beyond chance."}};
  std::vector<const Check*> unclear_tails;
  for (const Check& check : checks) {
    if (check.role == Check::Role::kTail && check.metric.verdict != Verdict::kPass) unclear_tails.push_back(&check);
  }
  if (unclear_tails.empty()) return {{"There are too few separate paths for most checks to show a sizeable error."}};
  return {{message("There is too little data to judge the rare, large moves of ", some_channels(unclear_tails), "."),
           unclear_tails.front()->channel, kMovesChart}};
}

}  // namespace fusde

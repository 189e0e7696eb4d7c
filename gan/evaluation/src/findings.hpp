// What a reader should see first.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "checks.hpp"

namespace fusde {

inline constexpr std::string_view kPathsChart = "Paths";
inline constexpr std::string_view kFanChart = "Median, and 50% and 90% bands";
inline constexpr std::string_view kVolatilityChart = "Volatility of each step";
inline constexpr std::string_view kMemoryChart = "Autocorrelation of increments";
inline constexpr std::string_view kClusteringChart = "Autocorrelation of squared increments";
inline constexpr std::string_view kMovesChart = "Quantiles of increments";
inline constexpr std::string_view kPairsChart = "Correlation with each channel";

struct Finding {
  std::string text;
  Index channel = -1;                    ///< Of the chart that shows it, or negative if none does.
  std::string_view chart = kPathsChart;  ///< Its title.
};

/// A few sentences, worst first, from checks that have been judged.
std::vector<Finding> findings(const Checks& checks, Verdict verdict);

/// For the channels of the findings, and the first of the others.
std::vector<Chart> charts(const Comparison& comparison, const std::vector<Finding>& found, bool shows_real_paths);

}  // namespace fusde

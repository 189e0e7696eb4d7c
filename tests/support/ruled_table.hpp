// Random tables that keep known rules.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include <fusde/core/error.hpp>
#include <fusde/gan/series.hpp>
#include <fusde/kernels/devices.hpp>
#include <fusde/sde/brownian_interval.hpp>

namespace fusde {

using Numbers = std::vector<double>;

/// Standard normal, keeping `memory` of each value. With a memory of 1 it is a random walk.
inline Numbers autoregression(Seed seed, Index rows, double memory = 0.8) {
  Numbers values = standard_normal(seed, {0, rows}, 1, cpu_device()).values<double>();
  const double shock = memory < 1 ? std::sqrt(1 - memory * memory) : 1;
  // Float32 draws would all lie on a grid of their own.
  for (Index i = 0; i < rows; ++i) values[i] += 1e-7 * uniform_draw(~seed, i);
  for (Index i = 1; i < rows; ++i) values[i] = memory * values[i - 1] + shock * values[i];
  return values;
}

inline Numbers mapped(Numbers values, const std::function<double(double)>& function) {
  std::ranges::transform(values, values.begin(), function);
  return values;
}

inline Dataset windows_of(const std::vector<std::pair<std::string, Numbers>>& columns, Index window = 12) {
  Series series;
  std::vector<std::string> names;
  for (const auto& [name, values] : columns) names.push_back(name);
  for (std::size_t row = 0; row < columns.front().second.size(); ++row) {
    for (const auto& [name, values] : columns) series.values.push_back(values[row]);
  }
  return cut_windows({&series, 1}, names, {}, window, window).data;
}

/// One column of each kind, with sizes that the seed varies.
struct RuledTable {
  static constexpr Index kWindow = 12;

  explicit RuledTable(Seed seed, Index rows = 3600) : cap(std::round(50 + 100 * uniform_draw(seed, 0))) {
    Seed made = 0;
    const auto noise = [&](double memory = 0.8) { return autoregression(split_seed(seed, ++made), rows, memory); };
    const double size = std::pow(10, 4 * uniform_draw(seed, 1) - 1);
    const Numbers close = mapped(noise(1), [&](double x) { return size * std::exp(0.02 * x); });
    Numbers open = noise(0);
    Numbers high = noise(0);
    Numbers low = noise(0);
    Numbers age(rows);
    Numbers total = noise(0);
    Numbers tick = noise(0);
    for (Index i = 0; i < rows; ++i) {
      open[i] = close[std::max<Index>(0, i - 1)] * std::exp(0.003 * open[i]);
      high[i] = std::max(open[i], close[i]) * std::exp(0.01 * std::abs(high[i]));
      low[i] = std::min(open[i], close[i]) * std::exp(-0.01 * std::abs(low[i]));
      age[i] = std::floor(20 + 60 * uniform_draw(seed, 2 + i / kWindow));
      total[i] = (i > 0 ? total[i - 1] : 1e9) + std::abs(total[i]) + 0.5 * static_cast<double>(i % 2);
      tick[i] = (i > 0 ? tick[i - 1] : 5000) + (std::abs(tick[i]) > 0.7 ? std::round(3 * tick[i]) / 4 : 0);
    }
    const Numbers free = mapped(noise(), [&](double x) { return size * x; });
    columns = {{"free", free},
               {"twin", free},
               {"rain", mapped(noise(), [](double x) { return std::round(20 * std::max(0.0, x - 0.8)) / 10; })},
               {"humidity", mapped(noise(), [&](double x) { return std::min(cap, cap - 12 + 9 * x); })},
               {"count", mapped(noise(), [](double x) { return std::floor(std::exp(0.8 + 0.7 * x)); })},
               {"flag", mapped(noise(), [](double x) { return x > 0.5 ? 1 : 0; })},
               {"volume", mapped(noise(), [&](double x) { return size * std::exp(x); })},
               {"constant", Numbers(rows, 7.3)},
               {"age", age},
               {"total", total},
               {"tick", tick},
               {"open", open},
               {"high", high},
               {"low", low},
               {"close", close}};
  }

  Dataset windows() const { return windows_of(columns, kWindow); }
  Numbers& column(const std::string& name) { return std::ranges::find(columns, name, &Column::first)->second; }

  /// The first rule that a row breaks, or nothing. `before` is the row before it in its path, or the same row.
  std::string broken_by(const double* row, const double* before) const {
    const auto whole = [](double x) { return std::abs(x - std::round(x)) < 1e-4; };
    const std::vector<std::pair<const char*, bool>> rules{
        {"twin", row[1] == row[0]},
        {"rain", row[2] >= 0 && whole(10 * row[2])},
        {"humidity", row[3] <= cap},
        {"count", row[4] >= 0 && whole(row[4])},
        {"flag", row[5] == 0 || row[5] == 1},
        {"volume", row[6] > 0},
        {"constant", static_cast<float>(row[7]) == 7.3F},
        {"age", row[8] == before[8] && whole(row[8])},
        {"total", row[9] >= before[9]},
        {"tick", whole(4 * row[10])},
        {"high", row[12] >= std::max(row[11], row[14])},
        {"low", row[13] > 0 && row[13] <= std::min(row[11], row[14])}};
    const auto broken = std::ranges::find(rules, false, &std::pair<const char*, bool>::second);
    return broken == rules.end() ? "" : broken->first;
  }

  using Column = std::pair<std::string, Numbers>;
  double cap;
  std::vector<Column> columns;
};

}  // namespace fusde

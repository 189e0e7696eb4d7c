// The joint law of what a path is given before it begins.
#include <numeric>

#include <fusde/core/cholesky.hpp>

#include "observations.hpp"

namespace fusde {
namespace {

constexpr Index kMostPaths = 1 << 15;
// Keeps the correlations positive definite.
constexpr double kShrinkage = 0.999;

// In points after any history, with a forecast's start. Empty if random gaps can account for the short paths.
std::vector<double> path_lengths(const Dataset& data, std::span<const Index> paths) {
  if (!data.first_rows.empty()) return {};
  std::vector<double> lengths;
  double inner = 0;
  double inner_gaps = 0;
  Index short_paths = 0;
  for (const Index path : paths) {
    Index length = 0;
    Index seen = 0;
    for (Index point = 0; point < data.points(); ++point) {
      if (std::ranges::all_of(data.row_of(path, point), [](double value) { return std::isnan(value); })) continue;
      length = point + 1;
      ++seen;
    }
    inner += static_cast<double>(length);
    inner_gaps += static_cast<double>(length - seen);
    short_paths += length < data.points() ? 1 : 0;
    lengths.push_back(static_cast<double>(data.context > 0 ? std::max<Index>(2, length - data.context + 1)
                                                           : std::max<Index>(1, length)));
  }
  const double trailing = static_cast<double>(data.points()) - inner / static_cast<double>(paths.size());
  const bool ragged =
      short_paths >= std::max<Index>(2, std::ssize(paths) / 100) && trailing > 3 * inner_gaps / (inner - inner_gaps);
  return ragged ? lengths : std::vector<double>();
}

// [variables, paths]
std::vector<std::vector<double>> variables_of(const Description& description, const Dataset& data,
                                              std::span<const Index> paths) {
  std::vector<std::vector<double>> variables;
  for (std::size_t i = 0; i < data.condition_names.size(); ++i) {
    variables.emplace_back();
    for (const Index path : paths) variables.back().push_back(data.conditions_of(path)[i]);
  }
  for (Index i = 0; data.context == 0 && i < data.channel_count(); ++i) {
    const Channel& channel = description.channels[i];
    if (!channel.anchored) continue;
    variables.emplace_back();
    for (const Index path : paths) {
      const double first = first_value(data, path, i);
      const bool sound = first >= std::max(channel.least(), channel.outliers_below) && first <= channel.outliers_above;
      variables.back().push_back(sound ? first : NAN);
    }
  }
  return variables;
}

Bands marginal_of(std::vector<double> values, double step) {
  std::ranges::sort(values);
  const Index block = std::min<Index>(5, std::ssize(values));
  // The extremes are single records, so the ends are means.
  const auto mean_from = [&](auto first) {
    return std::clamp(std::reduce(first, first + block) / static_cast<double>(block), *first, first[block - 1]);
  };
  return Bands::fit(values, step, mean_from(values.begin()), mean_from(values.end() - block));
}

std::vector<double> correlation_root(const std::vector<std::vector<double>>& scores) {
  const Index size = std::ssize(scores);
  const auto dot = [&](Index a, Index b) {
    return std::inner_product(scores[a].begin(), scores[a].end(), scores[b].begin(), 0.0);
  };
  std::vector<double> norms;
  for (Index i = 0; i < size; ++i) norms.push_back(std::sqrt(dot(i, i)) + 1e-9);
  std::vector<double> correlations(size * size, 1);
  for (Index a = 0; a < size; ++a) {
    for (Index b = 0; b < a; ++b)
      correlations[a * size + b] = correlations[b * size + a] = kShrinkage * dot(a, b) / (norms[a] * norms[b]);
  }
  return cholesky(correlations, size);
}

}  // namespace

PathLaw fit_law(const Description& description, const Dataset& data, std::span<const Index> train) {
  const std::vector<Index> paths = evenly_spaced(train, kMostPaths);
  std::vector<std::vector<double>> variables = variables_of(description, data, paths);
  PathLaw law;
  if (std::vector<double> lengths = path_lengths(data, paths); !lengths.empty()) {
    law.has_lengths = true;
    variables.push_back(std::move(lengths));
  }
  if (variables.empty()) return law;

  const Index labels = std::max<Index>(1, std::ssize(data.label_names));
  const auto label_of = [&](std::size_t i) { return data.labels.empty() ? 0 : data.labels[paths[i]]; };
  law.marginals.resize(labels * variables.size());
  law.steps.resize(variables.size());
  for (Index variable = 0; variable < law.variables(); ++variable) {
    std::vector<double>& values = variables[variable];
    std::vector<std::vector<double>> by_label(labels);
    std::vector<double> all;
    for (std::size_t i = 0; i < paths.size(); ++i) {
      if (!std::isnan(values[i])) by_label[label_of(i)].push_back(all.emplace_back(values[i]));
    }
    if (all.empty()) all.push_back(0);
    std::ranges::sort(all);
    const double step = law.steps[variable] = grid_step(all);
    const Bands pooled = marginal_of(all, step);
    for (Index label = 0; label < labels; ++label)
      law.marginals[label * law.variables() + variable] =
          by_label[label].empty() || labels == 1 ? pooled : marginal_of(by_label[label], step);
    for (std::size_t i = 0; i < paths.size(); ++i)
      values[i] = std::isnan(values[i]) ? 0 : law.marginal(label_of(i), variable).middle_of(values[i]);
  }
  law.root = correlation_root(variables);
  return law;
}

}  // namespace fusde

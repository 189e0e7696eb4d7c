// Paths with a known law, for trying the verdict.
#pragma once

#include <cmath>
#include <vector>

#include <fusde/core/error.hpp>
#include <fusde/gan/evaluate.hpp>
#include <fusde/kernels/devices.hpp>
#include <fusde/sde/brownian_interval.hpp>

namespace fusde {

/// Channels that each keep 80% of their last value.
struct MadeUpLaw {
  Index channels = 1;
  Index points = 16;
  int freedom = 0;             ///< Of the shocks' t law. Zero makes them normal.
  bool windows = false;        ///< Views of one series, each a row after the last.
  double last_pair_share = 0;  ///< The correlation of the last two channels.

  Dataset draw(Seed seed, Index paths) const {
    const Index rows = windows ? paths + points - 1 : paths * points;
    const std::vector<float> noise =
        standard_normal(seed, {0, rows}, channels * (1 + freedom), cpu_device()).values<float>();
    Dataset data{.times = counting_times(points), .values = std::vector<double>(rows * channels)};
    const float* next = noise.data();
    double* value = data.values.data();
    for (Index row = 0; row < rows; ++row) {
      double shock = 0;
      for (Index c = 0; c < channels; ++c, ++value) {
        double squares = 0;
        for (int i = 0; i < freedom; ++i, ++next) squares += *next * *next;
        const double own = *next++ * (freedom == 0 ? 1 : std::sqrt((freedom - 2) / squares));
        const double shared = c == channels - 1 ? last_pair_share : 0;
        shock = shared * shock + std::sqrt(1 - shared * shared) * own;
        *value = (windows ? row : row % points) == 0 ? shock : 0.8 * value[-channels] + 0.6 * shock;
      }
    }
    for (Index c = 0; c < channels; ++c) data.channels.push_back(message('x', c));
    for (Index path = 0; windows && path < paths; ++path) data.offsets.push_back(path);
    data.first_rows = data.offsets;
    return data;
  }
};

/// In float32, as samples are.
inline Array as_samples(const Dataset& paths) {
  const std::vector<double> values = paths.thinned(paths.paths()).values;
  return {{paths.paths(), paths.points(), paths.channel_count()}, std::vector<float>(values.begin(), values.end())};
}

inline Assessment assess(const Dataset& samples, const Dataset& real, Index learning_paths = 0) {
  return evaluate(as_samples(samples), real, split_dataset(real), cpu_device(), {.learning_paths = learning_paths});
}

}  // namespace fusde

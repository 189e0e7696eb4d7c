// A copy is far nearer to one training path than to any other. Real paths seldom are, wherever the data is dense or
// sparse, and training paths that are left out of their own search show how seldom.
#include <algorithm>

#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/batches.hpp>

#include "checks.hpp"

namespace fusde {
namespace {

// Paths of a dozen values or more are almost never twice as near to one path as to the next.
constexpr double kCopyRatio = 0.5;
constexpr double kCopyTolerance = 0.02;  // about the least share that the queries can show
// The search takes `2 * queries * training values` multiplications. These keep it to seconds on most data.
constexpr Index kMostQueries = 1024;
constexpr Index kFewestQueries = 128;
constexpr Index kSearchWork = Index{1} << 34;
constexpr Index kChunkPaths = 2048;
constexpr Index kChunkValues = Index{1} << 21;
// Squared distances come from float32 products, so under this share of a path's squared size they are all alike.
constexpr double kDistanceRounding = 4e-6;

// Where each training path begins, on one line on which those that share rows are less than a path's points apart.
std::vector<Index> positions_of(const Dataset& data, std::span<const Index> train) {
  std::vector<Index> positions(train.size());
  for (std::size_t i = 1; i < train.size(); ++i) {
    const Index shift = data.first_rows.empty() ? 0 : data.first_rows[train[i]] - data.first_rows[train[i - 1]];
    positions[i] = positions[i - 1] + (shift > 0 ? shift : data.points());
  }
  return positions;
}

// The nearest training path in each of the nearest stretches of one path's length.
class Neighbours {
 public:
  explicit Neighbours(Index points) : points_(points) {}

  void offer(float square, Index position) {
    if (square >= nearest_.back().first) return;
    auto place = std::ranges::find_if(nearest_, [&](const auto& known) {
      return std::isfinite(known.first) && known.second / points_ == position / points_;
    });
    if (place == nearest_.end()) --place;
    *place = std::min(*place, std::pair(square, position));
    std::ranges::sort(nearest_);
  }

  bool show_a_copy(double rounding) const {
    const auto& [square, position] = nearest_.front();
    for (const auto& [next_square, next_position] : nearest_) {
      if (std::isfinite(next_square) && std::abs(next_position - position) >= points_)
        return std::max<double>(square, rounding) < kCopyRatio * kCopyRatio * next_square;
    }
    return false;
  }

 private:
  Index points_;
  // The nearest path can overlap those of two more stretches, so the fourth is always apart from it.
  std::array<std::pair<float, Index>, 4> nearest_{{{HUGE_VALF, 0}, {HUGE_VALF, 0}, {HUGE_VALF, 0}, {HUGE_VALF, 0}}};
};

}  // namespace

Check copying_check(const Dataset& generated, double separate_paths, const Dataset& data, std::span<const Index> train,
                    const Units& units, const DevicePtr& device, const EvaluationOptions& options) {
  const Index size = generated.path_size();
  const Index most = std::clamp(kSearchWork / (std::ssize(train) * size), kFewestQueries, kMostQueries);
  const auto training_paths = [&](std::span<const Index> paths) {
    return in_units(data.subset(paths).futures(), units);
  };
  const std::vector<Index> positions = positions_of(data, train);
  const std::vector<Index> own_positions = evenly_spaced(positions, most);
  const Dataset controls = training_paths(evenly_spaced(train, most));
  const Standardiser standardised(controls);
  const auto as_rows = [&](const Dataset& paths) {
    return flatten(BatchSource(standardised(paths), device).spread(paths.paths()).real);
  };
  // Drawn, not evenly spaced, which could step over copies that come at even intervals.
  std::vector<Index> suspects(std::min(most, generated.paths()));
  for (Index i = 0; i < std::ssize(suspects); ++i) {
    const Index first = i * generated.paths() / std::ssize(suspects);
    const Index end = (i + 1) * generated.paths() / std::ssize(suspects);
    suspects[i] = first + static_cast<Index>(split_seed(options.seed, i) % (end - first));
  }
  const Var queries = concat({as_rows(controls), as_rows(generated.subset(suspects))}, 0);
  const std::vector<float> query_squares = sum(square(queries), 1).value().values<float>();

  std::vector<Neighbours> neighbours(query_squares.size(), Neighbours(data.points()));
  const Index chunk = std::clamp<Index>(kChunkValues / size, 1, kChunkPaths);
  for (Index first = 0; first < std::ssize(train); first += chunk) {
    options.on_progress("search for copies");
    const Index count = std::min(chunk, std::ssize(train) - first);
    const Var references = as_rows(training_paths(train.subspan(first, count)));
    const std::vector<float> squares = sum(square(references), 1).value().values<float>();
    const std::vector<float> products = matmul(queries, references, {.transpose_b = true}).value().values<float>();
    for (Index query = 0; query < std::ssize(neighbours); ++query) {
      for (Index i = 0; i < count; ++i) {
        const Index position = positions[first + i];
        if (query < std::ssize(own_positions) && std::abs(position - own_positions[query]) < data.points()) continue;
        neighbours[query].offer(query_squares[query] + squares[i] - 2 * products[query * count + i], position);
      }
    }
  }

  const auto share_of_copies = [&](Index first, Index count) {
    double copies = 0;
    for (Index i = first; i < first + count; ++i)
      copies += neighbours[i].show_a_copy(kDistanceRounding * (1 + query_squares[i])) ? 1 : 0;
    return copies / static_cast<double>(count);
  };
  const double real = share_of_copies(0, controls.paths());
  const double value = share_of_copies(controls.paths(), std::ssize(suspects));
  const double real_count = blocks_of_real(controls).separate_paths;
  const double generated_count = std::min(separate_paths, static_cast<double>(suspects.size()));
  // One more of each outcome, so that finding no copy among a few paths does not count as certainty.
  const double pooled = (real * real_count + value * generated_count + 1) / (real_count + generated_count + 2);
  return {.metric = {.name = "nearest_training_path", .value = value, .real = real, .tolerance = kCopyTolerance},
          .kind = Check::Kind::kExcess,
          .error = std::sqrt(pooled * (1 - pooled) * (1 / real_count + 1 / generated_count)),
          .blocks = std::llround(std::min(real_count, generated_count))};
}

}  // namespace fusde

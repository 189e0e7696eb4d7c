#include <fusde/gan/batches.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/model.hpp>

namespace fusde {

ObservationPattern::ObservationPattern(const Dataset& data, const std::vector<double>& anchored,
                                       const DevicePtr& device)
    : lengths_(data.paths(), 1) {
  const Index points = data.points();
  const Index count = data.paths() * data.path_size();
  sources_.resize(2 * count);
  std::vector<float> weights(2 * count);
  std::vector<float> observed(count);
  for (Index row = 0; row < data.paths(); ++row) {
    for (Index channel = 0; channel < data.channel_count(); ++channel) {
      const auto place = [&](Index point) { return row * data.path_size() + point * data.channel_count() + channel; };
      // Points [first, end) lie between two observations, which are the same one at either end of the path.
      const auto fill = [&](Index first, Index end, Index before, Index after) {
        for (Index point = first; point < end; ++point) {
          const double span = data.times[after] - data.times[before];
          const auto fraction = static_cast<float>(span > 0 ? (data.times[point] - data.times[before]) / span : 0);
          sources_[place(point)] = place(before);
          sources_[count + place(point)] = place(after);
          weights[place(point)] = 1 - fraction;
          weights[count + place(point)] = fraction;
        }
      };
      Index last = -1;
      for (Index point = 0; point < points; ++point) {
        if (std::isnan(data.at(row, point, channel))) continue;
        observed[place(point)] = 1;
        fill(last + 1, point + 1, last < 0 ? point : last, point);
        last = point;
      }
      // A channel that a path never shows keeps weights of zero.
      if (last >= 0) fill(last + 1, points, last, last);
      lengths_[row] = std::max(lengths_[row], last + 1);
    }
  }
  weights_ = Tensor(Array({2, count}, std::move(weights)), device);
  observed_ = Tensor(Array({data.paths(), points, data.channel_count()}, std::move(observed)), device);
  if (!anchored.empty()) anchored_ = weights_.value().holding({data.channel_count()}, anchored);
  if (std::ranges::all_of(lengths_, [&](Index length) { return length == points; })) lengths_.clear();
}

Var ObservationPattern::operator()(const Var& paths) const {
  if (!weights_.defined()) return paths;
  const Var neighbours = take(reshape(paths, {weights_.shape()[1]}), 0, sources_);
  const Var rebuilt = reshape(sum(reshape(neighbours, weights_.shape()) * weights_, 0), paths.shape());
  return anchored_.defined() ? rebuilt - slice(rebuilt, 1, 0, 1) * anchored_ : rebuilt;
}

BatchSource::BatchSource(EncodedPaths paths, DevicePtr device)
    : paths_(std::move(paths)),
      device_(std::move(device)),
      has_gaps_(std::ranges::any_of(data().values, [](double value) { return std::isnan(value); })) {}

Batch BatchSource::select(const std::vector<Index>& paths) const {
  const Dataset chosen = paths_.subset(paths);
  std::vector<float> values(chosen.values.size());
  std::ranges::transform(chosen.values, values.begin(),
                         [](double x) { return std::isnan(x) ? 0 : static_cast<float>(x); });
  const Tensor real(Array({std::ssize(paths), chosen.points(), chosen.channel_count()}, std::move(values)), device_);
  ObservationPattern pattern =
      has_gaps_ ? ObservationPattern(chosen, paths_.anchored(), device_) : ObservationPattern();
  Var condition = one_hot(chosen.labels, std::ssize(chosen.label_names), device_);
  if (!chosen.conditions.empty())
    condition = concat(
        {condition, real.holding({std::ssize(paths), std::ssize(chosen.condition_names)}, chosen.conditions)}, 1);
  return {pattern(real), condition, std::move(pattern)};
}

Batch BatchSource::draw(Seed seed, Index count) const {
  std::vector<Index> paths(count);
  for (Index i = 0; i < count; ++i) paths[i] = static_cast<Index>(split_seed(seed, i) % data().paths());
  return select(paths);
}

Batch BatchSource::spread(Index count) const {
  std::vector<Index> paths(count);
  for (Index i = 0; i < count; ++i) paths[i] = i * data().paths() / count;
  return select(paths);
}

}  // namespace fusde

#include <fusde/gan/batches.hpp>

#include <algorithm>
#include <cmath>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/gan/model.hpp>

namespace fusde {

ObservationPattern::ObservationPattern(const Dataset& data, std::span<const Index> paths, const DevicePtr& device)
    : lengths_(paths.size(), 1) {
  const Index points = data.points();
  const Index count = std::ssize(paths) * data.path_size();
  sources_.resize(2 * count);
  std::vector<float> weights(2 * count);
  std::vector<float> observed(count);
  for (Index row = 0; row < std::ssize(paths); ++row) {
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
        if (std::isnan(data.at(paths[row], point, channel))) continue;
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
  observed_ = Tensor(Array({std::ssize(paths), points, data.channel_count()}, std::move(observed)), device);
  if (std::ranges::all_of(lengths_, [&](Index length) { return length == points; })) lengths_.clear();
}

Var ObservationPattern::operator()(const Var& paths) const {
  if (!weights_.defined()) return paths;
  const Var neighbours = take(reshape(paths, {weights_.shape()[1]}), 0, sources_);
  return reshape(sum(reshape(neighbours, weights_.shape()) * weights_, 0), paths.shape());
}

BatchSource::BatchSource(Dataset scaled, const DevicePtr& device)
    : data_(std::move(scaled)),
      has_gaps_(std::ranges::any_of(data_.values, [](double value) { return std::isnan(value); })) {
  std::vector<float> values(data_.values.size());
  std::ranges::transform(data_.values, values.begin(),
                         [](double x) { return std::isnan(x) ? 0 : static_cast<float>(x); });
  values_ = Tensor(Array({data_.paths(), data_.points(), data_.channel_count()}, std::move(values)), device);
  if (!data_.conditions.empty())
    conditions_ = values_.value().holding({data_.paths(), std::ssize(data_.condition_names)}, data_.conditions);
}

Batch BatchSource::select(const std::vector<Index>& paths) const {
  const DevicePtr& device = values_.value().device();
  const Var values = take(values_, 0, paths);
  std::vector<Index> labels;
  for (const Index path : paths) {
    if (!data_.labels.empty()) labels.push_back(data_.labels[path]);
  }
  ObservationPattern pattern = has_gaps_ ? ObservationPattern(data_, paths, device) : ObservationPattern();
  Var condition = one_hot(labels, std::ssize(data_.label_names), device);
  if (conditions_.defined()) condition = concat({condition, take(conditions_, 0, paths)}, 1);
  return {pattern(values), condition, std::move(pattern)};
}

Batch BatchSource::draw(Seed seed, Index count) const {
  std::vector<Index> paths(count);
  for (Index i = 0; i < count; ++i) paths[i] = static_cast<Index>(split_seed(seed, i) % data_.paths());
  return select(paths);
}

Batch BatchSource::spread(Index count) const {
  std::vector<Index> paths(count);
  for (Index i = 0; i < count; ++i) paths[i] = i * data_.paths() / count;
  return select(paths);
}

}  // namespace fusde

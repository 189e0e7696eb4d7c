// The sampling plan as tape ops, which a GPU can record and which have gradients.
#include <numeric>

#include <fusde/core/error.hpp>

#include "decoding.hpp"
#include "plan.hpp"
#include "streams.hpp"

namespace fusde {
namespace {

Var column_of(const Var& rows, Index column) { return slice(rows, 1, column, column + 1); }

// [paths or 1, columns], with `entry(label, column)` for each path's label. `one_hot` is undefined if they are all
// alike.
template <class Entry>
Var looked_up(const Tensor& like, const Var& one_hot, Index columns, const Entry& entry) {
  const Index labels = one_hot.defined() ? one_hot.shape()[1] : 1;
  std::vector<double> table;
  for (Index i = 0; i < labels * columns; ++i) table.push_back(entry(i / columns, i % columns));
  const Var rows = like.holding({labels, columns}, std::move(table));
  return one_hot.defined() ? matmul(one_hot, rows, {.fixed_order = true}) : rows;
}

}  // namespace

// Each label's marginal takes its own stretch of one polyline.
Vars SamplingPlan::draw_variables(Seed seed, PathRange paths, const Tensor& like, const Var& one_hot) const {
  constexpr double kReach = 8;
  constexpr double kStretch = 2 * kReach + 2;
  const PathLaw& law = description_.law;
  const Index size = law.variables();
  std::vector<double> root = law.root;
  for (Index i = 0; !draws_conditions_ && i < size * size; ++i) root[i] *= i % size < std::ssize(conditions_) ? 0 : 1;
  const Var normals = standard_normal(split_seed(seed, kPathLaw), paths, size, like.device());
  const Var levels =
      clamp(matmul(normals, like.holding({size, size}, std::move(root)), {.transpose_b = true, .fixed_order = true}) +
                looked_up(like, one_hot, size, [&](Index label, Index i) { return means_[label * size + i]; }),
            -kReach, kReach) +
      looked_up(like, one_hot, 1, [](Index label, Index) { return kStretch * static_cast<double>(label); });
  Vars variables;
  for (Index i = 0; i < size; ++i) {
    Bands all;
    for (Index label = 0; label < std::max<Index>(1, labels()); ++label) {
      Bands own = law.marginal(label, i);
      own.levels.front() = -kReach - 0.5;
      own.levels.back() = kReach + 0.5;
      for (const double level : own.levels) all.levels.push_back(level + kStretch * static_cast<double>(label));
      all.values.insert(all.values.end(), own.values.begin(), own.values.end());
    }
    variables.push_back(formulas::Grid(law.steps[i]).nearest(formulas::through(all, column_of(levels, i))));
  }
  return variables;
}

Var SamplingPlan::starts_on_device(std::span<const double> starts, const Tensor& like) {
  if (starts.empty()) return {};
  PathState state = make_state();
  begin(0, 0, starts, state);
  return like.holding({std::ssize(state.starts)}, state.starts);
}

DevicePaths SamplingPlan::begin(Seed seed, PathRange paths, const Tensor& like, const Var& starts) const {
  const std::vector<Channel>& channels = description_.channels;
  const Conditioning& conditioning = description_.conditioning;
  const Index width = std::ssize(channels);
  Var one_hot;
  if (labels() > 0) {
    one_hot = like.empty_like({paths.count, labels()});
    backend_of(like).draw_choices(split_seed(seed, kLabels), paths.first, label_bounds_, one_hot.value());
  }
  const Vars drawn = draws() ? draw_variables(seed, paths, like, one_hot) : Vars();

  Vars parts{one_hot};
  const Index drawn_inputs = draws_conditions_ ? std::ssize(conditions_) : 0;
  for (Index i = 0; i < drawn_inputs; ++i)
    parts.push_back(clamp(conditioning.gains[i] * (drawn[i] - conditioning.shifts[i]), -Conditioning::kInputBound,
                          Conditioning::kInputBound));
  if (const Index rest = conditioning.size() - drawn_inputs; rest > 0)
    parts.push_back(
        broadcast(like.holding({rest}, {inputs_.begin() + drawn_inputs, inputs_.end()}), {paths.count, rest}));
  DevicePaths result{.condition = labels() + conditioning.size() > 0 ? concat(parts, 1) : Var()};

  if (starts.defined()) {
    require(starts.shape() == Shape{width} || starts.shape() == Shape{paths.count, width},
            "the starts must have shape [", width, "] or [", paths.count, ", ", width, "], not ", starts.shape());
    result.starts = reshape(starts, {starts.value().count() / width, width});
  } else if (draws_starts_) {
    // The other channels' starts are never read.
    Vars columns;
    Index next = std::ssize(conditions_);
    for (const Channel& channel : channels) columns.push_back(channel.anchored ? drawn[next++] : drawn.front());
    result.starts = concat(columns, 1);
  } else {
    result.starts = looked_up(like, one_hot, width, [&](Index label, Index i) { return start_of(i, label); });
  }
  if (draws_lengths_) {
    const Var ends = less(drawn.back(), filled(like, {}, static_cast<double>(points_)));
    result.lengths = where(ends, drawn.back(), filled(like, {}, static_cast<double>(2 * kMaxSteps)));
  }
  return result;
}

Var SamplingPlan::decode(DevicePaths& paths, Index first, const Var& readouts) const {
  const std::vector<Channel>& channels = description_.channels;
  const Tensor& like = readouts.value();
  const Index count = readouts.shape()[0];
  const Index points = readouts.shape()[1];
  const bool rounds = !readouts.tracked() && !paths.starts.tracked();
  const bool sequential = std::ranges::any_of(channels, formulas::is_sequential);
  const Var one_hot = labels() > 0 ? slice(paths.condition, 1, 0, labels()) : Var();
  if (first == 0) paths.anchors = flatten(slice(readouts, 1, 0, 1));

  Vars values(channels.size());
  Vars anchors(channels.size());
  Vars previous(channels.size());
  for (const Index i : order_) {
    const Channel& channel = channels[i];
    const auto of_label = [&](double Scaling::*member) {
      return looked_up(like, channel.by_label.empty() ? Var() : one_hot, 1,
                       [&](Index label, Index) { return channel.scaling(label).*member; });
    };
    formulas::Track<Var> track{
        .anchor = column_of(paths.anchors, i), .start = column_of(paths.starts, i), .scale = of_label(&Scaling::scale)};
    track.level = !channel.anchored            ? of_label(&Scaling::shift)
                  : !history_ends_.empty()     ? filled(like, {1, 1}, channel.warped(history_ends_[i]))
                  : channel.warp == Warp::kLog ? Var()
                                               : formulas::warped(channel, track.start);
    const bool by_point = formulas::is_sequential(channel);
    if (by_point)
      track.previous = first == 0 ? track.start + formulas::freedom_of(channel) : column_of(paths.previous, i);
    const formulas::ChannelDecoder decoder(channel, rounds);
    const Var own = flatten(slice(readouts, 2, i, i + 1));
    Vars runs;
    for (Index point = 0; point < points; point += by_point ? 1 : points) {
      const auto part = [&](const Var& all) { return by_point ? column_of(all, point) : all; };
      runs.push_back(decoder(part(own), track, [&](Index other) { return part(values[other]); }));
    }
    values[i] = concat(runs, 1);
    anchors[i] = track.anchor;
    previous[i] = by_point ? track.previous : track.anchor;
  }
  if (sequential) paths.anchors = concat(anchors, 1);
  paths.previous = sequential ? concat(previous, 1) : paths.anchors;

  for (Var& channel : values) channel = reshape(channel, {count, points, 1});
  Var all = concat(values, 2);
  if (!draws_lengths_ || !rounds) return all;
  std::vector<double> indices(points);
  std::iota(indices.begin(), indices.end(), static_cast<double>(first));
  // After the end, 0 / 0 is NaN.
  const Var going = reshape(less(like.holding({points}, std::move(indices)), paths.lengths), {count, points, 1});
  return all * going / going;
}

}  // namespace fusde

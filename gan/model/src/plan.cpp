#include "plan.hpp"

#include <limits>
#include <numeric>
#include <utility>

#include <fusde/core/error.hpp>

#include "decoding.hpp"
#include "streams.hpp"

namespace fusde {

SamplingPlan::SamplingPlan(const Description& description, Index points)
    : description_(description),
      points_(points),
      order_(decoding_order(description.channels)),
      label_bounds_(description.labels.size()),
      conditions_(description.conditioning.names.size()),
      features_(description.conditioning.size()),
      inputs_(features_.size()),
      history_ends_(description.conditioning.context > 0 ? description.channels.size() : 0),
      means_(std::max<Index>(1, labels()) * description.law.variables()),
      normals_(description.law.variables()) {}

SamplingPlan::SamplingPlan(const Model& model, const SampleOptions& options, bool gives_starts)
    : SamplingPlan(model, model.generator.stepping.times.points()) {
  accept({options.label ? model.labels_matching(*options.label) : std::vector<Index>(), options.history,
          options.conditions, gives_starts || !options.start.empty(), options.draws_start, options.full_length});
}

void SamplingPlan::accept(const Request& request) {
  const Conditioning& conditioning = description_.conditioning;
  const PathLaw& law = description_.law;
  require(conditioning.context == 0 || !(request.gives_starts || request.draws_starts),
          "this model starts where its history ends, so it takes no start");
  require(!request.gives_starts || !request.draws_starts, "starts cannot be both given and drawn");
  draws_conditions_ = request.conditions.empty() && !conditions_.empty();
  draws_starts_ = request.draws_starts && description_.anchored_channels() > 0;
  draws_lengths_ = law.has_lengths && !request.full_length;
  require(!draws_starts_ || law.variables() > 0, "this model has learnt no law of its starts, so it cannot draw them");
  if (draws_conditions_ && law.variables() == 0)
    throw std::invalid_argument(
        message("the model takes ", conditions_.size(), " conditions (", join(conditioning.names), "), not 0"));
  conditioning.encode(description_.channels, request.conditions, request.history, features_, inputs_, history_ends_);
  std::ranges::copy(request.conditions, conditions_.begin());
  weigh_labels(request);
  if (draws()) condition_the_law(request.conditions);
}

// By Bayes' rule, with the conditions taken as independent given the label.
void SamplingPlan::weigh_labels(const Request& request) {
  // In standard deviations. It smooths the marginals' kinks, and gives a repeated value its share.
  constexpr double kBlur = 0.1;
  // Where no label has seen a condition, their shares still decide.
  constexpr double kLeastChance = 1e-6;
  const PathLaw& law = description_.law;
  std::ranges::fill(label_bounds_, request.labels.empty() ? 1 : 0);
  for (const Index label : request.labels) {
    require(label < labels(), "the model has no label number ", label);
    require(description_.label_shares[label] > 0, "training had no path with the label '", description_.labels[label],
            "'");
    label_bounds_[label] = 1;
  }
  lone_label_ = request.labels.size() == 1 ? request.labels.front() : -1;
  for (Index i = 0; lone_label_ < 0 && law.variables() > 0 && i < std::ssize(request.conditions); ++i) {
    const double gain = description_.conditioning.gains[i];
    double greatest = 0;
    for (Index label = 0; label < labels() && gain > 0; ++label) {
      const Bands& marginal = law.marginal(label, i);
      const double value = request.conditions[i];
      const auto [low, high] = marginal.band_of(value, kBlur / gain);
      const double beyond =
          std::max({0.0, marginal.values.front() - value, value - marginal.values.back()}) * gain / kBlur;
      label_bounds_[label] *=
          kLeastChance + (normal_probability(high) - normal_probability(low)) * std::exp(-beyond * beyond / 2);
      greatest = std::max(greatest, label_bounds_[label]);
    }
    for (double& weight : label_bounds_) weight /= greatest > 0 ? greatest : 1;
  }
  for (Index label = 0; label < labels(); ++label) label_bounds_[label] *= description_.label_shares[label];
  std::partial_sum(label_bounds_.begin(), label_bounds_.end(), label_bounds_.begin());
}

// The given conditions fix the first normals, by a triangular solve.
void SamplingPlan::condition_the_law(std::span<const double> conditions) {
  const PathLaw& law = description_.law;
  const Index size = law.variables();
  const Index given = std::ssize(conditions);
  for (Index label = 0; label < std::max<Index>(1, labels()); ++label) {
    for (Index i = 0; i < size; ++i) {
      double mean = 0;
      for (Index k = 0; k < std::min(i, given); ++k) mean += law.root[i * size + k] * normals_[k];
      if (i < given)
        normals_[i] =
            static_cast<float>((law.marginal(label, i).middle_of(conditions[i]) - mean) / law.root[i * size + i]);
      means_[label * size + i] = i < given ? 0 : mean;
    }
  }
}

double SamplingPlan::start_of(Index channel, Index label) const {
  return history_ends_.empty() ? description_.channels[channel].scaling(label).start : history_ends_[channel];
}

PathState SamplingPlan::make_state() const {
  const std::size_t width = description_.channels.size();
  return {.point = -1,
          .anchors = std::vector<float>(width),
          .starts = std::vector<double>(width),
          .previous = std::vector<double>(width),
          .conditions = inputs_};
}

void SamplingPlan::begin(Seed seed, std::uint64_t path, std::span<const double> starts, PathState& state) {
  const PathLaw& law = description_.law;
  const std::vector<Channel>& channels = description_.channels;
  state.label = lone_label_ >= 0 || labels() == 0 ? lone_label_ : draw_label(label_bounds_, seed, path);
  if (draws()) {
    const NoiseTerm term{split_seed(seed, kPathLaw), 1};
    draw_on_host({&term, 1}, path, 1, law.variables(), normals_.data());
  }
  const Index first_drawn = draws_conditions_ ? 0 : std::ssize(conditions_);
  const auto drawn = [&](Index variable) {
    double level = means_[std::max<Index>(0, state.label) * law.variables() + variable];
    for (Index k = first_drawn; k <= variable; ++k) level += law.root[variable * law.variables() + k] * normals_[k];
    return formulas::Grid(law.steps[variable]).nearest(law.marginal(state.label, variable)(level));
  };

  std::ranges::copy(inputs_, state.conditions.begin());
  for (Index i = 0; draws_conditions_ && i < std::ssize(conditions_); ++i)
    state.conditions[i] = description_.conditioning.input(i, conditions_[i] = drawn(i));
  if (!starts.empty()) {
    const Index anchored = description_.anchored_channels();
    require(anchored > 0, "this model draws its own starts; to set them, train with a relative transform");
    require(std::ssize(starts) == anchored, "the model takes ", anchored, " start values, not ", starts.size());
  }
  for (Index i = 0, next = 0; i < std::ssize(channels); ++i) {
    state.starts[i] = start_of(i, state.label);
    if (channels[i].anchored && draws_starts_) state.starts[i] = drawn(std::ssize(conditions_) + next++);
    if (!channels[i].anchored || starts.empty()) continue;
    state.starts[i] = starts[next++];
    require(std::isfinite(state.starts[i]) && state.starts[i] >= channels[i].least() &&
                state.starts[i] <= channels[i].upper,
            "channel '", channels[i].name, "' cannot start at ", state.starts[i]);
  }
  // A path that lasts as long as any did goes on past the trained horizon.
  state.length = draws_lengths_ ? std::llround(drawn(law.variables() - 1)) : points_;
  if (state.length >= points_) state.length = std::numeric_limits<Index>::max();
}

void SamplingPlan::write_condition(const PathState& state, float* row) const {
  for (Index label = 0; label < labels(); ++label) *row++ = label == state.label ? 1 : 0;
  std::ranges::copy(state.conditions, row);
}

void SamplingPlan::decode(PathState& state, Index first, std::span<const float> readouts,
                          std::span<double> values) const {
  const Index width = std::ssize(order_);
  for (const Index i : order_) {
    const Channel& channel = description_.channels[i];
    const Scaling scaling = channel.scaling(state.label);
    if (first == 0) {
      state.anchors[i] = readouts[i];
      state.previous[i] = state.starts[i] + formulas::freedom_of(channel);
    }
    const double level = !channel.anchored            ? scaling.shift
                         : channel.warp == Warp::kLog ? 0
                                                      : channel.warped(state.starts[i]);
    formulas::Track<double> track{state.anchors[i], state.previous[i], state.starts[i], level, scaling.scale};
    const formulas::ChannelDecoder decoder(channel, true);
    for (Index row = 0; row < std::ssize(readouts); row += width)
      values[row + i] = decoder(double{readouts[row + i]}, track, [&](Index other) { return values[row + other]; });
    state.anchors[i] = static_cast<float>(track.anchor);
    state.previous[i] = track.previous;
  }
  const Index points = std::ssize(readouts) / width;
  std::fill(values.begin() + std::clamp<Index>(state.length - first, 0, points) * width,
            values.begin() + points * width, NAN);
}

TimeGrid sampled_times(const Model& model, Index points) {
  const bool forecasts = model.conditioning.context > 0;
  require(points >= (forecasts ? 1 : 2) && points <= kMaxSteps, "a path has from ", forecasts ? 1 : 2, " to ",
          kMaxSteps, " points, not ", points);
  const TimeGrid& trained = model.generator.stepping.times;
  const double last_length = trained.back() - trained[trained.steps() - 1];
  std::vector<double> times = trained.times();
  times.resize(points + (forecasts ? 1 : 0));
  for (Index i = trained.points(); i < std::ssize(times); ++i)
    times[i] = trained.back() + static_cast<double>(i - trained.steps()) * last_length;
  return TimeGrid(std::move(times));
}

NeuralSolve neural_solve(const Model& model) {
  const auto& [networks, stepping, jumps] = model.generator;
  return {networks.fields, networks.readout, stepping.solver, stepping.clock};
}

Var without_history(const Model& model, const Var& paths) {
  return model.conditioning.context > 0 ? slice(paths, 1, 1, paths.shape()[1]) : paths;
}

}  // namespace fusde

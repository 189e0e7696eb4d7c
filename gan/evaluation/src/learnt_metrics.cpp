// The three metrics of Kidger et al. (2021).
#include <algorithm>
#include <functional>
#include <numbers>
#include <numeric>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/autodiff/optimizers.hpp>
#include <fusde/gan/batches.hpp>
#include <fusde/gan/mmd.hpp>

#include "checks.hpp"

namespace fusde {
namespace {

// The learners are small and briefly trained, so that they take seconds on a CPU.
constexpr Index kSize = 32;  // of the state, the hidden layers and a batch
constexpr int kEpochs = 50;
constexpr int kPatience = 20;
constexpr Index kMaxLearningValues = Index{1} << 19;  // on each side, at the default number of paths
constexpr Index kMaxSignatureFeatures = 20000;        // depth 5 for up to 6 channels and time
constexpr Index kFewestPaths = 40;                    // a batch to learn from, and a fifth held out
constexpr double kCaught = 0.5;                       // a classification loss under this has told the two sides apart
constexpr double kClassificationTolerance = 0.1;      // the loss of being right about 7 times in 10
constexpr double kPredictionTolerance = 0.15;         // above what two trainings on real paths differ by

Architecture learner_sizes(Index channels) {
  return {.state = kSize, .width = kSize, .depth = 2, .channels = channels, .activation = Activation::kSoftplus};
}

// One unit of time a step, as in the paper, up to a horizon of 128.
Stepping learner_stepping(Index points) {
  const auto horizon = static_cast<double>(std::min<Index>(points - 1, 128));
  return {TimeGrid::uniform(0, horizon, points), {horizon / 2, 2 / horizon}};
}

std::vector<Index> first_indices(Index count) {
  std::vector<Index> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

// Stops after kPatience epochs without a lower training loss, or as soon as that loss is under `enough`.
void fit(const char* name, const Vars& parameters, Index count, const EvaluationOptions& options,
         const std::function<Var(const std::vector<Index>&)>& loss_of, double enough = 0) {
  Optimizer optimizer(parameters, Adam{.learning_rate = 1e-4});
  std::vector<Index> order = first_indices(count);
  double lowest = HUGE_VAL;
  for (int epoch = 0, best_epoch = 0; epoch < kEpochs && epoch - best_epoch <= kPatience && lowest > enough; ++epoch) {
    for (Index i = 1; i < count; ++i)
      std::swap(order[i], order[split_seed(split_seed(options.seed, epoch), i) % (i + 1)]);
    Vars losses;
    for (Index first = 0; first < count; first += kSize) {
      const Var loss = loss_of({order.begin() + first, order.begin() + std::min(count, first + kSize)});
      optimizer.minimize(loss);
      options.on_progress(name);
      losses.push_back(reshape(loss.detached(), {1}));
    }
    if (const double loss = mean(concat(losses, 0)).value().item(); loss < lowest)
      std::tie(lowest, best_epoch) = std::pair(loss, epoch);
  }
}

// Path i of `a` and of `b` are both held out if `held_out[i]`.
double classification_loss(const Var& a, const Var& b, const std::vector<bool>& held_out,
                           const EvaluationOptions& options, double enough = 0) {
  const Index count = a.shape()[0];
  const Var paths = concat({a, b}, 0);
  const Var signs = concat({filled(a.value(), {count, 1}, -1), filled(a.value(), {count, 1}, 1)}, 0);
  std::array<std::vector<Index>, 2> parts;
  for (Index i = 0; i < 2 * count; ++i) parts.at(held_out[i % count] ? 1 : 0).push_back(i);
  const Critic classifier{Networks::random_critic(learner_sizes(a.shape()[2]), options.seed, a.value().device()),
                          learner_stepping(a.shape()[1])};
  const auto cross_entropy = [&](const Critic& critic, const std::vector<Index>& rows) {
    return mean(softplus(take(signs, 0, rows) * critic(take(paths, 0, rows)).values));
  };
  fit(
      "classifier", classifier.networks.parameters(), std::ssize(parts[0]), options,
      [&](std::vector<Index> rows) {
        for (Index& row : rows) row = parts[0][row];
        return cross_entropy(classifier, rows);
      },
      enough);
  return cross_entropy(classifier.detached(), parts[1]).value().item();
}

// A CDE reads the first points, and an ODE carries its last state on to the others.
class Predictor {
 public:
  Predictor(Index points, Index channels, Index known, Seed seed, const DevicePtr& device)
      : known_(known),
        stepping_(learner_stepping(points)),
        past_({stepping_.times.times().begin(), stepping_.times.times().begin() + known}),
        future_({stepping_.times.times().begin() + known - 1, stepping_.times.times().end()}),
        encoder_(Networks::random_critic(learner_sizes(channels), seed, device)),
        decoder_{Mlp::random(encoder_.fields.drift.layout(), split_seed(seed, 4), device),
                 Mlp({{1 + kSize, kSize}}, filled(encoder_.initial.parameters().value(), {(2 + kSize) * kSize}, 0))},
        readout_(Mlp::random({{kSize, channels}}, split_seed(seed, 5), device)) {}

  Vars parameters() const {
    Vars all = encoder_.parameters();
    all.back() = decoder_.drift.parameters();
    all.push_back(readout_.parameters());
    return all;
  }

  // The mean squared error over the values that were observed.
  Var error(const BatchSource& source, const std::vector<Index>& rows) const {
    const Dataset& data = source.data();
    const Index batch = std::ssize(rows);
    Dataset past{.channels = data.channels, .times = {data.times.begin(), data.times.begin() + known_}};
    std::vector<float> targets;
    std::vector<float> observed;
    for (const Index row : rows) {
      const auto values = std::span(data.values).subspan(row * data.path_size(), data.path_size());
      std::ranges::copy(values.first(known_ * data.channel_count()), std::back_inserter(past.values));
      for (const double value : values.subspan(known_ * data.channel_count())) {
        targets.push_back(std::isnan(value) ? 0 : static_cast<float>(value));
        observed.push_back(std::isnan(value) ? 0 : 1);
      }
    }
    // The past is interpolated on its own, or a gap at its end would leak the future.
    const Var history = BatchSource(std::move(past), encoder_.device()).spread(batch).real;
    const Var start = encoder_.initial(flatten(slice(history, 1, 0, 1)));
    const Var state = solve(encoder_.fields, start, past_, Control::linear(history),
                            {.save = Save::kLastPoint, .clock = stepping_.clock, .check_finite = false})
                          .values;
    const Control none = Control::from_increments(filled(start.value(), {batch, future_.steps(), 1}, 0));
    const Var predicted = slice(
        solve(decoder_, state, future_, none, {.readout = readout_, .clock = stepping_.clock, .check_finite = false})
            .values,
        1, 1, future_.points());
    const double count = std::max(1.0, std::reduce(observed.begin(), observed.end(), 0.0));
    const auto constant = [&](std::vector<float>& values) {
      return Var(Tensor(Array(predicted.shape(), std::move(values)), encoder_.device()));
    };
    return (1 / count) * sum(square(predicted - constant(targets)) * constant(observed));
  }

 private:
  Index known_;
  Stepping stepping_;
  TimeGrid past_;
  TimeGrid future_;
  Networks encoder_;
  NeuralFields decoder_;
  Mlp readout_;
};

double prediction_loss(const BatchSource& train, const BatchSource& test, const EvaluationOptions& options,
                       const DevicePtr& device) {
  const Index points = train.data().points();
  const Index known =
      std::clamp<Index>(std::llround((1 - options.predicted_share) * static_cast<double>(points)), 2, points - 1);
  const Predictor predictor(points, train.data().channel_count(), known, options.seed, device);
  fit("predictor", predictor.parameters(), train.data().paths(), options,
      [&](const std::vector<Index>& rows) { return predictor.error(train, rows); });
  return predictor.error(test, first_indices(test.data().paths())).value().item();
}

void add_classification(const Comparison& comparison, const Var& real, const Var& generated,
                        const EvaluationOptions& options, Checks& checks) {
  const Index count = real.shape()[0];
  const std::vector<Index> blocks = evenly_spaced(comparison.real.blocks().of_path, count);
  std::vector<bool> held_out(count);
  for (Index i = 0; i < count; ++i) held_out[i] = blocks[i] % 5 == 4;
  if (std::ranges::count(held_out, true) == 0 || std::ranges::count(held_out, false) == 0) return;
  const Generator untrained{
      Networks::random_generator({.channels = real.shape()[2]}, options.seed, real.value().device()).detached(),
      {TimeGrid::uniform(0, 8, real.shape()[1]), {4, 0.25}}};
  const double control =
      classification_loss(real, untrained.sample(options.seed, {0, count}).values, held_out, options, kCaught / 2);
  Metric metric{"classification", "", classification_loss(real, generated, held_out, options), std::numbers::ln2};
  metric.tolerance = kClassificationTolerance;
  // On a few held-out paths, a classifier that guesses can be lucky.
  const bool enough = std::ranges::count(held_out, true) >= kFewestPaths && comparison.fewest_blocks() >= kFewestPaths;
  metric.verdict = !enough                                         ? Verdict::kTooLittleData
                   : metric.value < metric.real - metric.tolerance ? Verdict::kFail
                   : control < kCaught                             ? Verdict::kPass
                                                                   : Verdict::kTooLittleData;
  checks.push_back({metric});
  checks.push_back({{"classification_of_untrained", "", control, std::numbers::ln2}});
}

Metric signature_mmd(const Var& real, const Var& generated, const TimeGrid& times) {
  const int depth = affordable_depth(real.shape()[2], 5, kMaxSignatureFeatures);
  const Var features = signature_features(real, times, depth);
  const Index count = features.shape()[0];
  // Halves have twice the variance of the full comparison.
  const double chance =
      squared_mmd(slice(features, 0, 0, count / 2), slice(features, 0, count / 2, count)).value().item() / 2;
  return {"squared_mmd", "", squared_mmd(features, signature_features(generated, times, depth)).value().item(), chance};
}

}  // namespace

void add_learnt_checks(const Comparison& comparison, const Dataset& train, const Dataset& test, const DevicePtr& device,
                       const EvaluationOptions& options, Checks& checks) {
  const Dataset& all_real = comparison.real.data();
  const Dataset& all_generated = comparison.generated.data();
  const Index affordable =
      kMaxLearningValues * options.learning_paths / EvaluationOptions().learning_paths / all_real.path_size();
  const Index most = std::min({options.learning_paths, std::max(kFewestPaths, affordable), all_generated.paths()});
  const Index count = std::min(most, all_real.paths());
  if (count < kFewestPaths || train.paths() == 0) return;
  const Standardiser standardised(train);
  const auto source_of = [&](const Dataset& paths, Index size) {
    return BatchSource(standardised(paths.thinned(size)), device);
  };
  const Var real = source_of(all_real, count).spread(count).real;
  const Var generated = source_of(all_generated, count).spread(count).real;
  add_classification(comparison, real, generated, options, checks);
  if (test.paths() > 0 && all_real.points() > 2) {
    const BatchSource exam = source_of(test, most);
    const auto loss_after = [&](const Dataset& lessons) {
      return prediction_loss(source_of(lessons, std::min(most, train.paths())), exam, options, device);
    };
    Metric metric{"prediction", "", loss_after(all_generated), loss_after(train)};
    metric.tolerance = kPredictionTolerance * metric.real;
    metric.verdict = blocks_of_real(test).separate_paths < kFewestPaths ? Verdict::kTooLittleData
                     : metric.value <= metric.real + metric.tolerance   ? Verdict::kPass
                                                                        : Verdict::kFail;
    checks.push_back({metric});
  }
  checks.push_back({signature_mmd(real, generated, TimeGrid(all_real.times))});
}

}  // namespace fusde

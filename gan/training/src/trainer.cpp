#include <fusde/gan/trainer.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include <fusde/core/error.hpp>
#include <fusde/gan/statistics_loss.hpp>
#include <fusde/sde/traced_fields.hpp>

#include <fusde/gan/network_data.hpp>
#include <fusde/gan/objective.hpp>
#include "checkpoint.hpp"

namespace fusde {
namespace {

// The children of a run's seed, and of each step's.
enum RunStream { kGeneratorWeights, kObjectiveWeights, kValidationNoise, kSteps };
enum StepStream {
  kStatisticsBatch,
  kStatisticsNoise,
  kObjectiveBatch,
  kObjectiveNoise,
  kPreparation,
  kStartNoise,
  kSecondNoise
};

constexpr Index kValidations = 20;
constexpr Index kMaxRollbacks = 4;
constexpr double kBlownUp = 1e4;  // in standard deviations of the data
constexpr Index kStartRepeats = 4;
// Of squared distances.
constexpr double kFirstFitRatio = 1.5;
constexpr double kLaterFitRatio = 1.2;

// Scores within this ratio are within the validation set's noise, and the longer-trained generator wins.
double score_tolerance(Index paths) { return 1 + std::max(0.03, 1 / std::sqrt(static_cast<double>(paths))); }

const Dataset& checked(const Dataset& data, const Split& split) {
  data.check();
  require(split.train.size() >= 2, "training needs at least 2 paths, and there ",
          split.train.size() == 1 ? "is 1" : "are none", "; a single long series must be cut into windows");
  return data;
}

// `paths` are in the networks' units.
Model untrained_model(const Dataset& data, const Dataset& paths, const DataEncoding& encoding,
                      const TrainSettings& settings, const DevicePtr& device, const TeamPtr& team) {
  Model model = Model::random(encoding.channels, TimeGrid(paths.times), architecture_for(settings, paths),
                              split_seed(settings.seed, kGeneratorWeights), device,
                              *settings.step_size * static_cast<double>(paths.points() - 1));
  Stepping& stepping = model.generator.stepping;
  if (!settings.scale_time) stepping.clock = {};
  stepping.solver = settings.solver;
  stepping.team = team;
  if (data.context > 0) model.times.erase(model.times.begin());
  model.labels = data.label_names;
  model.label_shares.resize(data.label_names.size());
  for (const Index label : data.labels) model.label_shares[label] += 1;
  for (double& share : model.label_shares) share /= static_cast<double>(data.paths());
  model.conditioning = encoding.conditioning;
  // Otherwise the networks would use conditions that tell nothing as one more source of noise.
  for (const Mlp* network : {&model.generator.networks.initial, &model.generator.networks.fields.drift,
                             &model.generator.networks.fields.diffusion})
    network->ignore_last_inputs(model.conditioning.size());
  return model;
}

Model with_parameters(Model model, const Vars& parameters) {
  model.generator = model.generator.with_parameters(detached(parameters));
  return model;
}

Vars joined(Vars first, const Vars& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Members repeat each other's work outside the solves, so they stay in step only if that gives the same bits.
void check_agreement(Team& team, const RunIdentity& identity, const std::string& hardware) {
  const std::string text = identity.data + identity.settings + hardware;
  const std::vector<double> hashes = gather_numbers(team, static_cast<std::uint32_t>(std::hash<std::string>()(text)));
  require(std::ranges::count(hashes, hashes.front()) == team.size(),
          "the processes differ in their data, settings or kind of processor");
}

Vars cloned(const Vars& vars) {
  Vars copies;
  for (const Var& var : vars) copies.emplace_back(clone(var.value()));
  return copies;
}

}  // namespace

class Trainer::Run {
 public:
  Run(const Dataset& data, const Split& split, const DataEncoding& encoding, const TrainSettings& given,
      const DevicePtr& device, const TeamPtr& team)
      : train_(encoding(data.subset(split.train)), device),
        settings_(resolved(given, train_.data())),
        statistics_(train_),
        validation_(encoding(data.subset(split.validation.empty() ? split.train : split.validation)), device),
        validation_statistics_(validation_),
        validation_batch_(validation_.spread(std::clamp<Index>((Index{1} << 22) / data.path_size(), 256, 2048))),
        model_(untrained_model(data, train_.data(), encoding, settings_, device, team)),
        parameters_(model_.generator.parameters()),
        frozen_(with_parameters(model_, parameters_)),
        objective_(make_objective(settings_, train_, model_.generator, split_seed(settings_.seed, kObjectiveWeights))),
        warm_optimizer_(parameters_, Adam{.beta2 = 0.99}),
        optimizer_(
            make_optimizer(settings_.generator_optimizer, joined(parameters_, objective_->parameters()), settings_)),
        average_(parameters_),
        best_(cloned(parameters_)),
        identity_{fingerprint(data, split), to_config(settings_)} {
    model_.reading = data.reading;
    model_.fingerprint = identity_.data;
    if (settings_.jumps > 0) tails_.emplace(train_);
    const std::string hardware = device->description();
    if (team != nullptr) check_agreement(*team, identity_, hardware.substr(hardware.rfind(',') + 1));
    plan_steps();
    remember_good_state();
  }

  const TrainSettings& settings() const { return settings_; }
  const TrainStatus& status() const { return status_; }

  std::vector<std::string> notes() const {
    std::vector<std::string> all;
    const auto check = [&](const char* name, const NeuralFields* fields) {
      if (fields == nullptr || can_fuse(*fields)) return;
      all.push_back(
          message("the ", name, " is too large to fuse, so it trains slowly; a smaller state or width fuses"));
    };
    check("generator", &model_.generator.networks.fields);
    check(settings_.loss == Loss::kElbo ? "encoder" : "critic", objective_->fields());
    return all;
  }

  Model model() const {
    Model best = with_parameters(model_, cloned(best_));
    best.generator.stepping.team = nullptr;
    return best;
  }

  Safetensors checkpoint() const { return write_checkpoint(identity_, {state(), status_}, good_); }

  void resume(const Safetensors& checkpoint) {
    RunState now{state(), status_};
    read_checkpoint(checkpoint, identity_, now, good_);
    status_ = now.status;
  }

  void step() {
    require(!status_.done(), "the run has already ended");
    try {
      update();
      ++status_.step;
      const Index interval = std::clamp<Index>(*settings_.steps / kValidations << status_.extensions, 10, 500);
      if (status_.step % interval == 0 || status_.step == status_.warm_steps || status_.done()) validate();
    } catch (const NumericalError& error) {
      roll_back(error.what());
    }
  }

 private:
  Index first_round() const { return std::llround(*settings_.warm_start * static_cast<double>(*settings_.steps)); }

  // Each extension adds a round of warm start twice as long as the last, and doubles the steps after it.
  void plan_steps() {
    status_.warm_steps = first_round() * ((2 << status_.extensions) - 1);
    status_.steps = status_.warm_steps + ((*settings_.steps - first_round()) << status_.extensions);
  }

  // Whether the generator is about as near to the training paths as fresh real ones would be.
  bool fits_like_real_data(const Model& model) const {
    constexpr Index kDraws = 4;
    const Seed seed = split_seed(settings_.seed, kValidationNoise);
    const Index count = validation_batch_.size();
    // A resample of this size has the noise of the generated sample and of the training set together.
    const Index resample = std::max<Index>(2, count * train_.data().paths() / (count + train_.data().paths()));
    // Data that has already needed more time is held to a higher standard.
    const double allowed = status_.extensions == 0 ? kFirstFitRatio : kLaterFitRatio;
    std::array<double, 2> excess{};
    for (Index draw = 0; draw < kDraws; ++draw) {
      const Batch batch = train_.draw(split_seed(seed, 3 * draw), count);
      const Batch real = train_.draw(split_seed(seed, 3 * draw + 2), resample);
      const auto own =
          statistics_.squared_distances(generate_like(model, batch, split_seed(seed, 3 * draw + 1)), batch.condition);
      const auto chance = statistics_.squared_distances(real.real, real.condition);
      for (const int part : {0, 1}) excess.at(part) += own.at(part) - allowed * chance.at(part);
    }
    return std::ranges::max(excess) <= 0;
  }

  Var statistics_objective(Seed seed) const {
    const Batch batch = train_.draw(split_seed(seed, kStatisticsBatch), *settings_.statistics_batch);
    const Networks& networks = model_.generator.networks;
    const Index count = kStartRepeats * batch.size();
    const Var noise =
        standard_normal(split_seed(seed, kStartNoise), {0, count}, *settings_.initial_noise, networks.device());
    const Var condition = batch.condition.defined() ? concat(Vars(kStartRepeats, batch.condition), 0) : Var();
    const Var fake = generate_like(model_, batch, split_seed(seed, kStatisticsNoise));
    Var loss = statistics_.objective(fake, batch.condition, status_.step) +
               statistics_.start_objective(networks.readout(networks.initial(concat({noise, condition}, 1))));
    if (tails_) loss = loss + tails_->objective(fake);
    if (model_.conditioning.size() == 0) return loss;
    return loss + statistics_.conditional_objective(
                      batch, fake, generate_like(model_, batch, split_seed(seed, kSecondNoise)), status_.step);
  }

  void update() {
    const Seed seed = split_seed(split_seed(settings_.seed, kSteps + status_.rollbacks), status_.step);
    const bool warming = status_.step < status_.warm_steps;
    const Index begin = status_.warm_steps - (warming ? first_round() << status_.extensions : 0);
    const Index done = status_.step - begin;
    const auto length = static_cast<double>((warming ? status_.warm_steps : status_.steps) - begin);
    const double decay = warming || settings_.decay_rates ? 1 - static_cast<double>(done) / length : 1;
    const double rate_factor = std::ldexp(decay, -static_cast<int>(status_.rollbacks));
    if (warming) {
      warm_optimizer_.set_learning_rate(rate_factor * *settings_.warm_rate /
                                        static_cast<double>(1 + status_.extensions));
      warm_optimizer_.minimize(statistics_objective(seed));
    } else {
      objective_->prepare(frozen_, split_seed(seed, kPreparation), done, rate_factor);
      const Batch batch = train_.draw(split_seed(seed, kObjectiveBatch), *settings_.batch);
      Var loss = objective_->loss(model_, batch, split_seed(seed, kObjectiveNoise));
      if (settings_.statistics_weight > 0)
        loss = combine(1, loss, *settings_.statistics_weight, statistics_objective(seed));
      optimizer_.set_learning_rate(rate_factor * *settings_.generator_rate);
      optimizer_.minimize(loss);
    }
    const Index averaged = done + 1 - (warming ? 0 : std::llround(settings_.average_from * length));
    average_.update(std::max<Index>(1, std::min<Index>(averaged, std::llround(settings_.average_span * length))));
  }

  void validate() {
    const Batch& batch = validation_batch_;
    const Model averaged = with_parameters(model_, average_.values());
    const Var fake = generate_like(averaged, batch, split_seed(settings_.seed, kValidationNoise));
    // On the validation paths alone, the winner would be whichever average strayed towards their sampling noise.
    double squares = 0;
    for (const StatisticsLoss* real : {&validation_statistics_, &statistics_}) {
      for (const double part : real->squared_distances(fake, batch.condition)) squares += part / 2;
    }
    const double score = std::sqrt(squares);
    const double objective = status_.step > status_.warm_steps ? objective_->distance(averaged, batch, fake) : 0;
    require<NumericalError>(std::isfinite(score + objective) && mean(square(fake)).value().item() < kBlownUp * kBlownUp,
                            "the networks' outputs have blown up");
    const Index skipped = warm_optimizer_.skipped_steps() + optimizer_.skipped_steps() + objective_->skipped_updates();
    require<NumericalError>(2 * (skipped - status_.skipped_updates) < status_.step - good_.status.step,
                            "most gradients are no longer finite");
    status_.skipped_updates = skipped;

    double lowest = std::numeric_limits<double>::infinity();
    for (const Validation& earlier : status_.history) lowest = std::min(lowest, earlier.score);
    if (!settings_.keep_best || score <= score_tolerance(validation_.data().paths()) * lowest) {
      for (std::size_t i = 0; i < best_.size(); ++i) assign(best_[i].value(), average_.values()[i].value());
      status_.best_step = status_.step;
    }
    status_.history.push_back({status_.step, score, objective});
    const bool round_ended = status_.step == status_.warm_steps;
    if (round_ended && status_.extensions < *settings_.extensions && !fits_like_real_data(averaged)) {
      ++status_.extensions;
      plan_steps();
    }
    if (status_.best_step == status_.step || round_ended) remember_good_state();
  }

  std::vector<Tensor> state() const {
    std::vector<Tensor> tensors = objective_->state();
    for (const Optimizer* optimizer : {&warm_optimizer_, &optimizer_})
      std::ranges::copy(optimizer->state(), std::back_inserter(tensors));
    for (const Vars* vars : {&average_.values(), &best_})
      std::ranges::transform(*vars, std::back_inserter(tensors), &Var::value);
    return tensors;
  }

  void remember_good_state() {
    good_ = {state(), status_};
    for (Tensor& tensor : good_.tensors) tensor = clone(tensor);
  }

  void roll_back(const char* cause) {
    require<NumericalError>(status_.rollbacks < kMaxRollbacks, "training diverged by step ", status_.step, " (", cause,
                            "), and again each time it went back with half the learning rates; set lower ones");
    const std::vector<Tensor> tensors = state();
    for (std::size_t i = 0; i < tensors.size(); ++i) assign(tensors[i], good_.tensors[i]);
    good_.status.rollbacks = status_.rollbacks + 1;
    status_ = good_.status;
  }

  BatchSource train_;
  TrainSettings settings_;
  StatisticsLoss statistics_;
  std::optional<TailLoss> tails_;
  BatchSource validation_;
  StatisticsLoss validation_statistics_;
  Batch validation_batch_;
  Model model_;
  Vars parameters_;
  Model frozen_;  ///< The same parameters, detached.
  std::unique_ptr<Objective> objective_;
  Optimizer warm_optimizer_;
  Optimizer optimizer_;
  WeightAverage average_;
  Vars best_;
  TrainStatus status_;
  RunState good_;
  RunIdentity identity_;
};

Trainer::Trainer(const Dataset& data, const Split& split, const TrainSettings& settings, const DevicePtr& device,
                 const TeamPtr& team)
    : run_(std::make_unique<Run>(data, split, DataEncoding::choose(checked(data, split), settings.transform), settings,
                                 device, team)) {}

Trainer::~Trainer() = default;

const TrainSettings& Trainer::settings() const { return run_->settings(); }
const TrainStatus& Trainer::status() const { return run_->status(); }
std::vector<std::string> Trainer::notes() const { return run_->notes(); }
void Trainer::step() { run_->step(); }
Model Trainer::model() const { return run_->model(); }
Safetensors Trainer::checkpoint() const { return run_->checkpoint(); }
void Trainer::resume(const Safetensors& checkpoint) { run_->resume(checkpoint); }

Model train(const Dataset& data, const TrainSettings& settings, const DevicePtr& device, const TeamPtr& team) {
  data.check();
  Trainer trainer(data, split_dataset(data), settings, device, team);
  while (!trainer.status().done()) trainer.step();
  return trainer.model();
}

}  // namespace fusde

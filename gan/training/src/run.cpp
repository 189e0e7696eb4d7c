#include "run.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <fusde/core/error.hpp>

#include "recipe.hpp"
#include "schedule.hpp"
#include "seeds.hpp"

namespace fusde {
namespace {

// By then the rates are a sixteenth of what was asked for, so they are not the cause.
constexpr Index kMaxRollbacks = 4;
constexpr double kBlownUp = 1e4;  // in standard deviations of the data

Model with_parameters(Model model, const Vars& parameters) {
  model.generator = model.generator.with_parameters(detached(parameters));
  return model;
}

Vars joined(Vars first, const Vars& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Members repeat each other's work outside the solves, so they stay in step only if that gives the same bits.
void check_agreement(Team& team, const std::string& identity, const std::string& hardware) {
  const std::string text = identity + hardware.substr(hardware.rfind(',') + 1);
  const std::vector<double> hashes = gather_numbers(team, static_cast<std::uint32_t>(std::hash<std::string>()(text)));
  require(std::ranges::count(hashes, hashes.front()) == team.size(),
          "the processes differ in their data, settings or kind of processor");
}

Vars cloned(const Vars& vars) {
  Vars copies;
  for (const Var& var : vars) copies.emplace_back(clone(var.value()));
  return copies;
}

// Those whose label the model can learn.
std::vector<Index> validation_paths(const Dataset& data, const Premises& premises) {
  std::vector<Index> paths = premises.split.validation;
  std::erase_if(paths, [&](Index path) {
    return !data.labels.empty() && premises.description.label_shares[data.labels[path]] == 0;
  });
  return paths;
}

BatchSource source_of(const Dataset& data, const Premises& premises, const std::vector<Index>& paths,
                      const DevicePtr& device) {
  return {EncodedPaths(premises.description, data, paths.empty() ? premises.split.train : paths,
                       split_seed(premises.settings.seed, kBandNoise)),
          device};
}

}  // namespace

Trainer::Run::Run(const Inputs& inputs, const Premises& premises)
    : train_(source_of(inputs.data, premises, premises.split.train, inputs.device)),
      settings_(resolved(premises.settings, train_.paths())),
      has_validation_paths_(!validation_paths(inputs.data, premises).empty()),
      trains_on_all_(std::ssize(premises.split.train) == inputs.data.paths()),
      yardstick_(train_, source_of(inputs.data, premises, validation_paths(inputs.data, premises), inputs.device),
                 settings_.jumps > 0, split_seed(settings_.seed, kValidationNoise)),
      model_([&] {
        Model model = untrained_model(premises.description, train_.data(), settings_,
                                      split_seed(settings_.seed, kGeneratorWeights), inputs.device);
        model.generator.stepping.team = inputs.team;
        return model;
      }()),
      parameters_(model_.generator.parameters()),
      frozen_(with_parameters(model_, parameters_)),
      objective_((inputs.objective ? inputs.objective : objective_for(settings_, train_.data()))(
          train_, model_.generator, split_seed(settings_.seed, kObjectiveWeights))),
      warm_optimizer_(parameters_, Adam{.beta2 = 0.99}),
      optimizer_(
          make_optimizer(settings_.generator_optimizer, joined(parameters_, objective_->parameters()), settings_)),
      average_(parameters_),
      best_(cloned(parameters_)) {
  if (inputs.team != nullptr)
    check_agreement(*inputs.team, model_.fingerprint + to_config(settings_), inputs.device->description());
  plan_steps(settings_, status_);
  remember_good_state();
}

Model Trainer::Run::model() const {
  Model best = with_parameters(model_, cloned(best_));
  best.generator.stepping.team = nullptr;
  return best;
}

Safetensors Trainer::Run::checkpoint() const {
  return write_checkpoint(model_, settings_, trains_on_all_, {state(), status_}, good_);
}

void Trainer::Run::resume(const Safetensors& checkpoint) {
  RunState now{state(), status_};
  read_states(checkpoint, settings_, now, good_);
  status_ = now.status;
}

void Trainer::Run::step() {
  require(!status_.done(), "the run has already ended");
  try {
    update();
    ++status_.step;
    if (validation_due(settings_, status_)) validate();
  } catch (const NumericalError& error) {
    roll_back(error.what());
  }
}

void Trainer::Run::update() {
  const Seed seed = split_seed(split_seed(settings_.seed, kSteps + status_.rollbacks), status_.step);
  const Pace pace(settings_, status_);
  const auto statistics = [&] { return yardstick_.objective(model_, *settings_.statistics_batch, seed, status_.step); };
  if (pace.warming) {
    warm_optimizer_.set_learning_rate(pace.rate_factor * *settings_.warm_rate /
                                      static_cast<double>(1 + status_.extensions));
    warm_optimizer_.minimize(statistics());
  } else {
    objective_->prepare(frozen_, split_seed(seed, kPreparation), pace.done, pace.rate_factor);
    const Batch batch = train_.draw(split_seed(seed, kObjectiveBatch), *settings_.batch);
    Var loss = objective_->loss(model_, batch, split_seed(seed, kObjectiveNoise));
    if (settings_.statistics_weight > 0) loss = combine(1, loss, *settings_.statistics_weight, statistics());
    optimizer_.set_learning_rate(pace.rate_factor * *settings_.generator_rate);
    optimizer_.minimize(loss);
  }
  average_.update(pace.average_span);
}

void Trainer::Run::validate() {
  const Model averaged = with_parameters(model_, average_.values());
  const Var fake = yardstick_.validation_fake(averaged);
  const double score = yardstick_.score(fake);
  const double objective =
      status_.step > status_.warm_steps ? objective_->distance(averaged, yardstick_.validation_batch(), fake) : 0;
  require<NumericalError>(std::isfinite(score + objective) && mean(square(fake)).value().item() < kBlownUp * kBlownUp,
                          "the networks' outputs have blown up");
  const Index skipped = warm_optimizer_.skipped_steps() + optimizer_.skipped_steps() + objective_->skipped_updates();
  require<NumericalError>(2 * (skipped - status_.skipped_updates) < status_.step - good_.status.step,
                          "most gradients are no longer finite");
  status_.skipped_updates = skipped;

  double lowest = std::numeric_limits<double>::infinity();
  for (const Validation& earlier : status_.history) lowest = std::min(lowest, earlier.score);
  // Within the noise, the longer-trained generator wins.
  if (!settings_.keep_best || score <= yardstick_.score_tolerance() * lowest) {
    for (std::size_t i = 0; i < best_.size(); ++i) assign(best_[i].value(), average_.values()[i].value());
    status_.best_step = status_.step;
  }
  status_.history.push_back({status_.step, score, objective});
  const bool round_ended = status_.step == status_.warm_steps;
  if (round_ended && status_.extensions < *settings_.extensions &&
      !yardstick_.fits_like_real_data(averaged, status_.extensions > 0)) {
    ++status_.extensions;
    plan_steps(settings_, status_);
  }
  if (status_.best_step == status_.step || round_ended) remember_good_state();
}

std::vector<Tensor> Trainer::Run::state() const {
  std::vector<Tensor> tensors = objective_->state();
  for (const Optimizer* optimizer : {&warm_optimizer_, &optimizer_})
    std::ranges::copy(optimizer->state(), std::back_inserter(tensors));
  for (const Vars* vars : {&average_.values(), &best_})
    std::ranges::transform(*vars, std::back_inserter(tensors), &Var::value);
  return tensors;
}

void Trainer::Run::remember_good_state() {
  good_ = {state(), status_};
  for (Tensor& tensor : good_.tensors) tensor = clone(tensor);
}

void Trainer::Run::roll_back(const char* cause) {
  require<NumericalError>(status_.rollbacks < kMaxRollbacks, "training diverged by step ", status_.step, " (", cause,
                          "), and again each time it went back with half the learning rates; set lower ones");
  const std::vector<Tensor> tensors = state();
  for (std::size_t i = 0; i < tensors.size(); ++i) assign(tensors[i], good_.tensors[i]);
  good_.status.rollbacks = status_.rollbacks + 1;
  status_ = good_.status;
}

}  // namespace fusde

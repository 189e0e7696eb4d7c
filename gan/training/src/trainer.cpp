#include <fusde/gan/trainer.hpp>

#include <algorithm>

#include <fusde/core/error.hpp>
#include <fusde/sde/traced_fields.hpp>

#include "run.hpp"

namespace fusde {
namespace {

Description learnable_description(const Dataset& data, const Split& split, const TrainSettings& settings) {
  data.check();
  require(split.train.size() >= 2, "training needs at least 2 paths, and there ",
          split.train.size() == 1 ? "is 1" : "are none", "; a single long series must be cut into windows");
  Description description = describe(data, split, settings.transform, settings.rules);
  for (const Channel& channel : description.channels)
    require(channel.scale > 0 || !std::isnan(channel.start), "channel '", channel.name,
            "' has only gaps in the training paths");
  require(std::ranges::any_of(description.channels, [](const Channel& channel) { return channel.scale > 0; }),
          "nothing in the data changes, so there is nothing to learn");
  return description;
}

}  // namespace

Trainer::Trainer(const Dataset& data, const Split& split, const TrainSettings& settings, const DevicePtr& device,
                 const TeamPtr& team, const ObjectiveMaker& objective)
    : inputs_(std::make_unique<Inputs>(Inputs{data, split, settings, device, team, objective})),
      run_(std::make_unique<Run>(*inputs_, Premises{learnable_description(data, split, settings), split, settings})) {}

Trainer::~Trainer() = default;

const TrainSettings& Trainer::settings() const { return run_->settings(); }
const TrainStatus& Trainer::status() const { return run_->status(); }
const Description& Trainer::description() const { return run_->description(); }
void Trainer::step() { run_->step(); }
Model Trainer::model() const { return run_->model(); }
Safetensors Trainer::checkpoint() const { return run_->checkpoint(); }

std::vector<std::string> Trainer::notes() const {
  std::vector<std::string> all = description().notes;
  const auto check = [&](const char* name, const NeuralFields* fields) {
    if (fields == nullptr || can_fuse(*fields)) return;
    all.push_back(message("the ", name, " is too large to fuse, so it trains slowly; a smaller state or width fuses"));
  };
  const Model now = model();
  check("generator", &now.generator.networks.fields);
  check(settings().loss == Loss::kElbo ? "encoder" : "critic", run_->objective().fields());
  if (!run_->has_validation_paths())
    all.emplace_back("there are too few paths to hold any out, so the training paths also serve for validation");
  return all;
}

void Trainer::resume(const Safetensors& checkpoint) {
  auto run =
      std::make_unique<Run>(*inputs_, read_premises(checkpoint, inputs_->data, inputs_->split, inputs_->settings));
  run->resume(checkpoint);
  run_ = std::move(run);
}

std::vector<std::string> TrainStatus::notes() const {
  std::vector<std::string> all;
  if (rollbacks > 0)
    all.push_back(message("training diverged ", rollbacks, " times, and went back with half the learning rates"));
  if (skipped_updates > 0)
    all.push_back(message(skipped_updates, " updates were skipped because their gradient was not finite"));
  return all;
}

Model train(const Dataset& data, const TrainSettings& settings, const DevicePtr& device, const TeamPtr& team) {
  data.check();
  Trainer trainer(data, split_dataset(data), settings, device, team);
  while (!trainer.status().done()) trainer.step();
  return trainer.model();
}

}  // namespace fusde

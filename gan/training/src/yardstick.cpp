#include "yardstick.hpp"

#include <algorithm>
#include <cmath>

#include <fusde/gan/objective.hpp>

#include "seeds.hpp"

namespace fusde {

Yardstick::Yardstick(const BatchSource& training, const BatchSource& validation, bool tails, Seed seed)
    : training_(training),
      seed_(seed),
      statistics_(training),
      validation_statistics_(validation),
      validation_batch_(
          validation.spread(std::clamp<Index>((Index{1} << 22) / validation.data().path_size(), 256, 2048))),
      // However many real paths there are, the generated ones bring 3% of noise.
      score_tolerance_(1 + std::max(0.03, 1 / std::sqrt(static_cast<double>(validation.data().paths())))) {
  if (tails) tails_.emplace(training);
}

Var Yardstick::objective(const Model& model, Index batch_size, Seed seed, Index step) const {
  // Starts need no solve, so more of them cost next to nothing.
  constexpr Index kStartRepeats = 4;
  const Batch batch = training_.draw(split_seed(seed, kStatisticsBatch), batch_size);
  const Networks& networks = model.generator.networks;
  const Var noise = standard_normal(split_seed(seed, kStartNoise), {0, kStartRepeats * batch.size()},
                                    model.generator.initial_noise_size(), networks.device());
  const Var condition = batch.condition.defined() ? concat(Vars(kStartRepeats, batch.condition), 0) : Var();
  const Var fake = generate_like(model, batch, split_seed(seed, kStatisticsNoise));
  Var loss = statistics_.objective(fake, batch.condition, step) +
             statistics_.start_objective(networks.readout(networks.initial(concat({noise, condition}, 1))));
  if (tails_) loss = loss + tails_->objective(fake);
  if (model.conditioning.size() == 0) return loss;
  return loss + statistics_.conditional_objective(batch, fake,
                                                  generate_like(model, batch, split_seed(seed, kSecondNoise)), step);
}

Var Yardstick::validation_fake(const Model& model) const { return generate_like(model, validation_batch_, seed_); }

// On the validation paths alone, the winner would be whichever average strayed towards their sampling noise.
double Yardstick::score(const Var& fake) const {
  double squares = 0;
  for (const StatisticsLoss* real : {&validation_statistics_, &statistics_}) {
    for (const double part : real->squared_distances(fake, validation_batch_.condition)) squares += part / 2;
  }
  return std::sqrt(squares);
}

bool Yardstick::fits_like_real_data(const Model& model, bool extended) const {
  constexpr Index kDraws = 4;
  // Of squared distances. The first lets easy data stop early; data that has needed more time is held to the second.
  constexpr double kFirstFitRatio = 1.5;
  constexpr double kLaterFitRatio = 1.2;
  const Index count = validation_batch_.size();
  const Index paths = training_.data().paths();
  // A resample of this size has the noise of the generated sample and of the training set together.
  const Index resample = std::max<Index>(2, count * paths / (count + paths));
  std::array<double, 2> excess{};
  for (Index draw = 0; draw < kDraws; ++draw) {
    const Batch batch = training_.draw(split_seed(seed_, 3 * draw), count);
    const Batch real = training_.draw(split_seed(seed_, 3 * draw + 2), resample);
    const auto own =
        statistics_.squared_distances(generate_like(model, batch, split_seed(seed_, 3 * draw + 1)), batch.condition);
    const auto chance = statistics_.squared_distances(real.real, real.condition);
    for (const int part : {0, 1})
      excess.at(part) += own.at(part) - (extended ? kLaterFitRatio : kFirstFitRatio) * chance.at(part);
  }
  return std::ranges::max(excess) <= 0;
}

}  // namespace fusde

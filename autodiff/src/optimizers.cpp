#include <fusde/autodiff/optimizers.hpp>

#include <algorithm>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

namespace fusde {

Optimizer::Optimizer(Vars parameters, const Adam& adam)
    : Optimizer(std::move(parameters), Descent{DescentKind::kAdam, adam.learning_rate, adam.beta1, adam.beta2,
                                               adam.epsilon, adam.weight_decay}) {}

Optimizer::Optimizer(Vars parameters, const RmsProp& rms_prop)
    : Optimizer(std::move(parameters), Descent{DescentKind::kRmsProp, rms_prop.learning_rate, 0, rms_prop.decay,
                                               rms_prop.epsilon, rms_prop.weight_decay}) {}

Optimizer::Optimizer(Vars parameters, const Adadelta& adadelta)
    : Optimizer(std::move(parameters), Descent{DescentKind::kAdadelta, adadelta.learning_rate, 0, adadelta.decay,
                                               adadelta.epsilon, adadelta.weight_decay}) {}

Optimizer::Optimizer(Vars parameters, Descent descent) : parameters_(std::move(parameters)), descent_(descent) {
  require(!parameters_.empty(), "[Optimizer] there are no parameters");
  for (const double decay : {descent.momentum_decay, descent.square_decay}) {
    require(decay >= 0 && decay < 1, "[Optimizer] a decay rate must be in [0, 1), not ", decay);
  }
  for (const Var& parameter : parameters_) {
    require_alike("Optimizer", parameters_.front().value(), parameter.value());
    momenta_.push_back(filled(parameter.value(), parameter.shape(), 0));
    squares_.push_back(filled(parameter.value(), parameter.shape(), 0));
  }
  steps_ = filled(parameters_.front().value(), {}, 0);
  skipped_ = clone(steps_);
}

void Optimizer::step(const Vars& gradients) {
  require(gradients.size() == parameters_.size(), "[Optimizer] ", gradients.size(), " gradients for ",
          parameters_.size(), " parameters");
  Vars flat;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    require_alike("Optimizer", parameters_[i].value(), gradients[i].value());
    require(gradients[i].shape() == parameters_[i].shape(), "[Optimizer] a gradient of shape ", gradients[i].shape(),
            " for a parameter of shape ", parameters_[i].shape());
    flat.emplace_back(gradients[i].value().view({gradients[i].value().count()}));
  }
  // Squares, because one that overflows would spoil the second moment for good.
  const Tensor accepted = sum(square(concat(flat, 0))).value();
  Backend& backend = backend_of(accepted);
  backend.map({MapOp::kIsFinite}, accepted, accepted, {});
  backend.map({MapOp::kCombine, 1, 1}, steps_, steps_, accepted);
  backend.map({MapOp::kCombine, 1, 1}, skipped_, skipped_, (1 - Var(accepted)).value());
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    backend.descend(descent_, {momenta_[i], squares_[i], accepted, steps_}, parameters_[i].value(),
                    gradients[i].value());
  }
}

Index Optimizer::skipped_steps() const { return static_cast<Index>(skipped_.item()); }

std::vector<Tensor> Optimizer::state() const {
  std::vector<Tensor> tensors{steps_, skipped_};
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    tensors.insert(tensors.end(), {parameters_[i].value(), momenta_[i], squares_[i]});
  }
  return tensors;
}

WeightAverage::WeightAverage(Vars parameters) : parameters_(std::move(parameters)) {
  for (const Var& parameter : parameters_) values_.emplace_back(clone(parameter.value()));
}

void WeightAverage::update(Index span) {
  require(span >= 1, "[WeightAverage] the span must be at least 1");
  for (std::size_t i = 0; i < values_.size(); ++i) {
    const Tensor& average = values_[i].value();
    // Adding a share of the difference keeps a long average from drifting, as two rounded weights would make it.
    const Var change = parameters_[i].detached() - values_[i];
    backend_of(average).map({MapOp::kCombine, 1, 1 / static_cast<double>(span)}, average, average, change.value());
  }
}

}  // namespace fusde

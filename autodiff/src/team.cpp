#include <fusde/autodiff/team.hpp>

#include <algorithm>

#include <fusde/autodiff/ops.hpp>
#include <fusde/kernels/devices.hpp>

namespace fusde {

std::vector<double> gather_numbers(Team& team, double own) {
  const Tensor all({team.size()}, DType::kFloat64, cpu_device());
  team.gather(all, all.holding({1}, {own}));
  return all.values<double>();
}

Shard::Shard(const TeamPtr& team, Index rows) : rows_(rows), each_(rows), count_(rows) {
  if (team == nullptr || team->size() == 1) return;
  const Index each = (rows + team->size() - 1) / team->size();
  if (each * (team->size() - 1) >= rows) return;
  team_ = team;
  each_ = each;
  first_ = each * team->rank();
  count_ = std::min(each, rows - first_);
}

Var Shard::own(const Var& whole) const {
  if (!partial() || !whole.defined()) return whole;
  return record({whole}, slice(whole.detached(), 0, first_, first_ + count_).value(),
                [*this](const RuleContext& context) { return Vars{joined(context.cotangents[0])}; });
}

Var Shard::joined(const Var& part) const {
  if (!partial()) return part;
  Shape shape = part.shape();
  shape.front() = each_ * team_->size();
  const Tensor all = part.value().empty_like(shape);
  team_->gather(all, pad(part.detached(), 0, 0, each_ - count_).value());
  shape.front() = rows_;
  return record({part}, all.view(shape),
                [*this](const RuleContext& context) { return Vars{own(context.cotangents[0])}; });
}

Vars Shard::shared(const Vars& parameters) const {
  if (!partial() || std::ranges::none_of(parameters, &Var::tracked)) return parameters;
  Vars parts;
  for (const Var& parameter : parameters) parts.push_back(reshape(parameter, {parameter.value().count()}));
  const Var flat = copied(concat(parts, 0));
  Index offset = 0;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const Index end = offset + parts[i].value().count();
    parts[i] = reshape(slice(flat, 0, offset, end), parameters[i].shape());
    offset = end;
  }
  return parts;
}

Var Shard::copied(const Var& x) const {
  return record({x}, x.value(), [*this](const RuleContext& context) { return Vars{summed(context.cotangents[0])}; });
}

Var Shard::summed(const Var& x) const {
  const Tensor total = clone(x.value());
  team_->sum(total);
  return record({x}, total, [*this](const RuleContext& context) { return Vars{copied(context.cotangents[0])}; });
}

}  // namespace fusde

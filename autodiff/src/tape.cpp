#include <fusde/autodiff/tape.hpp>

#include <algorithm>
#include <atomic>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include <fusde/autodiff/ops.hpp>
#include <fusde/core/error.hpp>

namespace fusde {

namespace {

// Only the order of these numbers is ever used: a node cannot depend on a later one.
std::atomic<std::uint64_t> next_number = 0;

}  // namespace

struct TapeNode {
  using Pointer = std::shared_ptr<TapeNode>;

  TapeNode(Vars inputs, std::vector<Tensor> outputs, Rule rule)
      : inputs(std::move(inputs)), outputs(std::move(outputs)), rule(std::move(rule)) {}
  TapeNode(const TapeNode&) = delete;
  TapeNode& operator=(const TapeNode&) = delete;

  // An unfused solve is a chain far deeper than the stack, so its links are released in a loop.
  ~TapeNode() {
    std::vector<Pointer> orphans;
    const auto adopt = [&](Vars& vars) {
      for (Var& var : vars) {
        if (Pointer node = std::move(var.node_); node.use_count() == 1) orphans.push_back(std::move(node));
      }
    };
    adopt(inputs);
    while (!orphans.empty()) {
      const Pointer node = std::move(orphans.back());
      orphans.pop_back();
      adopt(node->inputs);
    }
  }

  static const Pointer& of(const Var& var) { return var.node_; }
  static int output_of(const Var& var) { return var.output_; }

  // Of a node with one output.
  static Var result(Pointer node) {
    Var var = node->outputs.front();
    if (var.defined()) var.node_ = std::move(node);
    return var;
  }

  static Vars results(const Pointer& node) {
    Vars vars(node->outputs.begin(), node->outputs.end());
    for (int i = 0; i < std::ssize(vars); ++i) {
      if (vars[i].defined()) vars[i].node_ = node;
      vars[i].output_ = i;
    }
    return vars;
  }

  Vars inputs;
  std::vector<Tensor> outputs;
  Rule rule;
  std::uint64_t number = next_number++;
};

namespace {

class ReverseSweep {
 public:
  ReverseSweep(const Vars& outputs, const Vars& inputs, Gradient kind, bool partial) : kind_(kind) {
    for (const Var& input : inputs) {
      entries_[TapeNode::of(input).get()] = {.requested = true, .visited = partial};
      oldest_ = std::min(oldest_, TapeNode::of(input)->number);
    }
    for (const Var& output : outputs) visit(output);
  }

  void add_cotangent(const Var& var, const Var& cotangent) {
    if (!cotangent.defined() || !needed(var)) return;
    require(cotangent.shape() == var.shape(), "[vjp] a cotangent of shape ", cotangent.shape(),
            " for a value of shape ", var.shape());
    Var& sum = cotangent_of(var);
    const Var term = kind_ == Gradient::kConstant ? cotangent.detached() : cotangent;
    sum = sum.defined() ? sum + term : term;
  }

  void run() {
    for (auto at = order_.rbegin(); at != order_.rend(); ++at) {
      const TapeNode::Pointer& node = *at;
      Entry& entry = entries_[node.get()];
      if (entry.cotangents.empty()) continue;
      const RuleContext context = context_for(node, entry.requested ? entry.cotangents : std::move(entry.cotangents));
      const Vars cotangents = node->rule(context);
      for (std::size_t i = 0; i < cotangents.size(); ++i) add_cotangent(node->inputs[i], cotangents[i]);
    }
  }

  Var& cotangent_of(const Var& var) {
    Vars& cotangents = entries_[TapeNode::of(var).get()].cotangents;
    cotangents.resize(TapeNode::of(var)->outputs.size());
    return cotangents[TapeNode::output_of(var)];
  }

 private:
  static constexpr std::size_t kFirstBuckets = 256;

  struct Entry {
    bool requested = false;
    bool visited = false;
    bool leads_to_requested = false;
    Vars cotangents;
  };

  bool needed(const Var& var) {
    if (!var.tracked()) return false;
    const Entry& entry = entries_[TapeNode::of(var).get()];
    return entry.requested || entry.leads_to_requested;
  }

  // Lists the nodes whose rules must run, inputs first. The order follows the graph, never addresses, so sums repeat.
  void visit(const Var& root) {
    std::vector<std::pair<const TapeNode::Pointer*, std::size_t>> stack;
    const auto enter = [&](const Var& var) {
      if (var.tracked() && TapeNode::of(var)->number > oldest_ &&
          !std::exchange(entries_[TapeNode::of(var).get()].visited, true)) {
        stack.emplace_back(&TapeNode::of(var), 0);
      }
    };
    enter(root);
    while (!stack.empty()) {
      const TapeNode::Pointer& node = *stack.back().first;
      if (const std::size_t next = stack.back().second++; next < node->inputs.size()) {
        enter(node->inputs[next]);
        continue;
      }
      stack.pop_back();
      if (std::ranges::none_of(node->inputs, [&](const Var& input) { return needed(input); })) continue;
      entries_[node.get()].leads_to_requested = true;
      order_.push_back(node);
    }
  }

  RuleContext context_for(const TapeNode::Pointer& node, Vars cotangents) {
    const bool differentiable = kind_ == Gradient::kDifferentiable;
    RuleContext context{
        .outputs = differentiable ? TapeNode::results(node) : Vars(node->outputs.begin(), node->outputs.end()),
        .cotangents = std::move(cotangents)};
    context.inputs.reserve(node->inputs.size());
    for (const Var& input : node->inputs) {
      context.inputs.push_back(differentiable ? input : input.detached());
      context.needed.push_back(needed(input));
    }
    return context;
  }

  Gradient kind_;
  std::uint64_t oldest_ = UINT64_MAX;
  std::pmr::monotonic_buffer_resource arena_{std::pmr::new_delete_resource()};
  std::pmr::unordered_map<const TapeNode*, Entry> entries_{kFirstBuckets, &arena_};
  std::vector<TapeNode::Pointer> order_;
};

Vars sweep_back(const Vars& outputs, const Vars& cotangents, const Vars& inputs, Gradient kind, bool partial) {
  require(outputs.size() == cotangents.size(), "[vjp] ", outputs.size(), " outputs but ", cotangents.size(),
          " cotangents");
  require(std::ranges::all_of(inputs, &Var::tracked), "[vjp] an input is a constant; make it with Var::leaf");
  ReverseSweep sweep(outputs, inputs, kind, partial);
  for (std::size_t i = 0; i < outputs.size(); ++i) sweep.add_cotangent(outputs[i], cotangents[i]);
  sweep.run();
  Vars gradients;
  for (const Var& input : inputs) {
    const Var& found = sweep.cotangent_of(input);
    gradients.push_back(found.defined() ? found : filled(input.value(), input.shape(), 0));
  }
  return gradients;
}

}  // namespace

Var Var::leaf(Tensor value) {
  require(value.defined(), "[leaf] the tensor is undefined");
  // An op on an untracked operand is where a program's derivatives stop.
  if (value.symbol() != nullptr) value = reshape(value, value.shape()).value();
  return TapeMark::source(value);
}

bool Var::is(const Var& other) const {
  return node_ == other.node_ && output_ == other.output_ && value_.data() == other.value_.data() &&
         shape() == other.shape();
}

Var TapeMark::source(Tensor value) {
  return TapeNode::result(std::make_shared<TapeNode>(Vars{}, std::vector{std::move(value)}, nullptr));
}

Vars record(Vars inputs, const std::vector<Tensor>& outputs, Rule rule) {
  if (std::ranges::none_of(inputs, &Var::tracked)) return {outputs.begin(), outputs.end()};
  return TapeNode::results(std::make_shared<TapeNode>(std::move(inputs), outputs, std::move(rule)));
}

Var record(Vars inputs, Tensor output, Rule rule) {
  if (std::ranges::none_of(inputs, &Var::tracked)) return output;
  return TapeNode::result(
      std::make_shared<TapeNode>(std::move(inputs), std::vector{std::move(output)}, std::move(rule)));
}

Vars vjp(const Vars& outputs, const Vars& cotangents, const Vars& inputs, Gradient kind) {
  return sweep_back(outputs, cotangents, inputs, kind, false);
}

Vars partial_vjp(const Vars& outputs, const Vars& cotangents, const Vars& inputs, Gradient kind) {
  return sweep_back(outputs, cotangents, inputs, kind, true);
}

// A vector-Jacobian product is linear in its cotangents, and its transpose in them is the Jacobian.
Vars jvp(const Vars& outputs, const Vars& inputs, const Vars& tangents, Gradient kind) {
  Vars cotangents;
  for (const Var& output : outputs) cotangents.push_back(Var::leaf(filled(output.value(), output.shape(), 0)));
  return partial_vjp(partial_vjp(outputs, cotangents, inputs, Gradient::kDifferentiable), tangents, cotangents, kind);
}

TapeMark::TapeMark() : number_(next_number) {}

void TapeMark::collect_inputs(const Vars& outputs, Vars& found) const {
  std::unordered_set<const TapeNode*> visited;
  for (std::vector<const Vars*> pending{&outputs}; !pending.empty();) {
    const Vars& vars = *pending.back();
    pending.pop_back();
    for (const Var& var : vars) {
      const TapeNode* node = TapeNode::of(var).get();
      const auto same = [&](const Var& known) {
        return TapeNode::of(known).get() == node && TapeNode::output_of(known) == TapeNode::output_of(var);
      };
      if (node == nullptr) continue;
      if (node->number < number_ && std::ranges::none_of(found, same)) found.push_back(var);
      if (node->number >= number_ && visited.insert(node).second) pending.push_back(&node->inputs);
    }
  }
}

Vars grad(const Var& output, const Vars& inputs, Gradient kind) {
  require(output.defined() && output.value().count() == 1, "[grad] the output must have one element");
  return vjp({output}, {filled(output.value(), output.shape(), 1)}, inputs, kind);
}

}  // namespace fusde

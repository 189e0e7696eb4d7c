#include <fusde/kernels/derive.hpp>

#include <algorithm>
#include <utility>

#include <fusde/kernels/map_rules.hpp>

namespace fusde {
namespace {

int partner_port(const Ids& partners, int port) {
  return port == kAbsent || partners.empty() ? kAbsent : partners[port];
}

template <class Keep>
Ids positions_where(const Ids& ids, const Keep& keep) {
  Ids positions;
  for (int i = 0; i < std::ssize(ids); ++i) {
    if (keep(i)) positions.push_back(i);
  }
  return positions;
}

// `u` times the slope of a kMap node in one operand, at some positions. Empty for zero.
Ids times_slope_at(Graph& graph, const Node& node, int operand, const Ids& u, const Ids& positions) {
  if (positions.empty()) return {};
  return times_slope(node.map, operand, pick(u, positions), pick(node.operands[0], positions),
                     pick(node.operands[1], positions), pick(node.ids(), positions),
                     [&](Map map, const Ids& a, const Ids& b) { return graph.map(map, a, b); });
}

class BackwardSweep {
 public:
  BackwardSweep(Graph& graph, const std::vector<Ids>& variables, const Ids& gradient_ports)
      : graph_(graph),
        gradient_ports_(gradient_ports),
        is_variable_(graph.nodes().size()),
        active_(graph.nodes().size()),
        cotangents_(graph.nodes().size()) {
    for (const Ids& variable : variables) is_variable_[graph.owner(variable.front())] = true;
    for (std::size_t index = 0; index < active_.size(); ++index)
      active_[index] = is_variable_[index] || depends_on_active(graph.nodes()[index]);
  }

  // A value that stands several times gets a sum.
  void add(const Ids& values, const Ids& cotangents) {
    std::vector<std::pair<Id, Id>> terms;
    for (std::size_t i = 0; i < cotangents.size(); ++i) {
      if (cotangents[i] != kZero && is_active(values[i])) terms.emplace_back(values[i], cotangents[i]);
    }
    std::ranges::stable_sort(terms, {}, &std::pair<Id, Id>::first);
    for (auto at = terms.begin(); at != terms.end();) {
      const int index = graph_.owner(at->first);
      Ids positions;
      std::vector<Ids> layers;
      for (std::size_t depth = 0; at != terms.end() && graph_.owner(at->first) == index; ++at, ++depth) {
        const int position = at->first - graph_.nodes()[index].first;
        if (positions.empty() || positions.back() != position) {
          positions.push_back(position);
          depth = 0;
        }
        if (depth == layers.size()) layers.emplace_back();
        layers[depth].resize(positions.size());
        layers[depth].back() = at->second;
      }
      add_layers(index, positions, std::move(layers));
    }
  }

  Ids run() {
    for (std::size_t index = active_.size(); index-- > 0;) {
      if (cotangents_[index].empty() || is_variable_[index]) continue;
      const Node node = graph_.nodes()[index];
      pass_on(node, std::exchange(cotangents_[index], {}));
    }
    return effects_;
  }

  Ids cotangent_of(const Ids& variable) const {
    const Ids& found = cotangents_[graph_.owner(variable.front())];
    return found.empty() ? Ids(variable.size()) : found;
  }

 private:
  bool is_active(Id id) const { return active_[graph_.owner(id)]; }
  int gradient_port(int port) const { return partner_port(gradient_ports_, port); }

  bool depends_on_active(const Node& node) const {
    if (node.kind == Node::Kind::kRead) return gradient_port(node.place.port) != kAbsent;
    if (node.map.op == MapOp::kStop) return false;
    if (node.kind == Node::Kind::kDense) {
      const Matrix& matrix = graph_.matrices()[node.index];
      if (gradient_port(matrix.port) != kAbsent || gradient_port(matrix.bias_port) != kAbsent) return true;
    }
    return std::ranges::any_of(node.operands, [&](const Ids& operand) {
      return std::ranges::any_of(operand, [&](Id id) { return is_active(id); });
    });
  }

  void add_layers(int index, const Ids& positions, std::vector<Ids> layers) {
    Ids terms;
    for (Ids& layer : layers) {
      layer.resize(positions.size());
      terms = joined(std::move(terms), layer);
    }
    const Ids sums = graph_.sum(static_cast<int>(layers.size()), terms);
    Ids share(graph_.nodes()[index].size);
    for (std::size_t i = 0; i < positions.size(); ++i) share[positions[i]] = sums[i];
    cotangents_[index] = cotangents_[index].empty() ? share : graph_.add(cotangents_[index], share);
  }

  void pass_on(const Node& node, const Ids& u) {
    if (node.kind == Node::Kind::kDense) return pass_through_dense(node, u);
    if (node.kind == Node::Kind::kRead) {
      return effects_.push_back(
          graph_.write({gradient_port(node.place.port), node.place.offset, node.place.column}, u));
    }
    if (node.kind == Node::Kind::kSum) {
      Ids repeated;
      for (int term = 0; term < node.index; ++term) repeated = joined(std::move(repeated), u);
      return add(node.operands[0], repeated);
    }
    for (int k = 0; k < operand_count(node.map.op); ++k) {
      const Ids& operand = node.operands.at(k);
      const Ids positions = positions_where(u, [&](int i) { return u[i] != kZero && is_active(operand[i]); });
      add(pick(operand, positions), times_slope_at(graph_, node, k, u, positions));
    }
  }

  void pass_through_dense(const Node& node, const Ids& all) {
    const Matrix matrix = graph_.matrices()[node.index];
    const Ids& x = node.operands[0];
    const Ids rows = positions_where(all, [&](int i) { return all[i] != kZero; });
    const Ids u = pick(all, rows);
    Matrix gradient{gradient_port(matrix.port), pick(matrix.rows, rows), matrix.columns,
                    gradient_port(matrix.bias_port), pick(matrix.biases, rows)};
    const bool biased = node.biased && gradient.bias_port != kAbsent;
    if (gradient.port == kAbsent) gradient.columns.clear();
    if (gradient.port != kAbsent || biased)
      effects_.push_back(graph_.outer(gradient, gradient.columns.empty() ? Ids() : x, u, biased));
    const Ids columns = positions_where(x, [&](int i) { return is_active(x[i]); });
    add(pick(x, columns), graph_.dense({matrix.port, pick(matrix.columns, columns), gradient.rows}, u));
  }

  Graph& graph_;
  const Ids& gradient_ports_;
  std::vector<bool> is_variable_;
  std::vector<bool> active_;
  std::vector<Ids> cotangents_;
  Ids effects_;
};

Ids dense_tangent(Graph& graph, const Node& node, const Ids& x_tangent, const Ids& tangent_ports) {
  const Matrix matrix = graph.matrices()[node.index];
  Ids total = graph.dense(matrix, x_tangent);
  if (const int port = partner_port(tangent_ports, matrix.port); port != kAbsent)
    total = graph.add(total, graph.dense({port, matrix.rows, matrix.columns}, node.operands[0]));
  if (const int port = partner_port(tangent_ports, matrix.bias_port); port != kAbsent && node.biased) {
    const auto [low, high] = std::ranges::minmax(matrix.biases);
    Ids biases = matrix.biases;
    const Id first = graph.read({port, low}, high - low + 1).front();
    for (Id& id : biases) id += first - low;
    total = graph.add(total, biases);
  }
  return total;
}

Ids tangent_of(Graph& graph, const Node& node, const Ids& tangents, const Ids& tangent_ports) {
  Ids total(node.size);
  if (node.kind == Node::Kind::kRead) {
    Place place = node.place;
    place.port = partner_port(tangent_ports, place.port);
    return place.port == kAbsent ? total : graph.read(place, node.size);
  }
  if (node.kind == Node::Kind::kSum) return graph.sum(node.index, pick(tangents, node.operands[0]));
  if (node.kind == Node::Kind::kDense)
    return dense_tangent(graph, node, pick(tangents, node.operands[0]), tangent_ports);
  for (int k = 0; k < operand_count(node.map.op); ++k) {
    const Ids u = pick(tangents, node.operands.at(k));
    const Ids positions = positions_where(u, [&](int i) { return u[i] != kZero; });
    const Ids terms = times_slope_at(graph, node, k, u, positions);
    Ids share(node.size);
    for (std::size_t i = 0; i < terms.size(); ++i) share[positions[i]] = terms[i];
    total = graph.add(total, share);
  }
  return total;
}

}  // namespace

Cotangents pull_back(Graph& graph, const Paired& outputs, const std::vector<Ids>& variables,
                     const Ids& gradient_ports) {
  BackwardSweep sweep(graph, variables, gradient_ports);
  sweep.add(outputs.values, outputs.partners);
  Cotangents result{.effects = sweep.run()};
  for (const Ids& variable : variables) result.of_variables.push_back(sweep.cotangent_of(variable));
  return result;
}

Ids push_forward(Graph& graph, const Ids& outputs, const std::vector<Paired>& variables, const Ids& tangent_ports) {
  Ids tangents(graph.values());
  std::vector<bool> given(graph.nodes().size());
  for (const auto& [values, partners] : variables) {
    given[graph.owner(values.front())] = true;
    std::ranges::copy(partners, tangents.begin() + values.front());
  }
  const std::vector<bool> needed = graph.needed_by(outputs, given);
  for (std::size_t index = 0; index < needed.size(); ++index) {
    if (!needed[index] || given[index]) continue;
    const Node node = graph.nodes()[index];
    std::ranges::copy(tangent_of(graph, node, tangents, tangent_ports), tangents.begin() + node.first);
  }
  return pick(tangents, outputs);
}

}  // namespace fusde

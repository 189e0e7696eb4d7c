#include <fusde/kernels/graph.hpp>

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include <fusde/core/error.hpp>

namespace fusde {
namespace {

std::size_t mixed(std::size_t hash, std::size_t more) { return hash * 1'000'003 + more; }

std::size_t hash_of(const Node& node) {
  auto hash = static_cast<std::size_t>(node.kind);
  for (const int part : {node.size, static_cast<int>(node.map.op), node.index, node.place.port, node.place.offset})
    hash = mixed(hash, part);
  for (const Ids& ids : node.operands)
    hash = mixed(hash, std::hash<std::string_view>()({reinterpret_cast<const char*>(ids.data()), ids.size() * 4}));
  return mixed(hash, std::hash<double>()(node.map.alpha));
}

// The result, if it takes no work.
Id without_work(const Map& map, Id a, Id b) {
  switch (map.op) {
    case MapOp::kAffine: return map.beta == 0 && (map.alpha == 1 || a == kZero) ? a : kAbsent;
    case MapOp::kCombine:
      if (b == kZero && (map.alpha == 1 || a == kZero)) return a;
      return a == kZero && map.beta == 1 ? b : kAbsent;
    case MapOp::kMultiply: return a == kZero || b == kOne ? a : b == kZero || a == kOne ? b : kAbsent;
    case MapOp::kStop:
    case MapOp::kWhere: return a == kZero ? a : kAbsent;
    default: return kAbsent;
  }
}

}  // namespace

Ids sequence(int first, int count, int stride) {
  Ids ids(count);
  for (int i = 0; i < count; ++i) ids[i] = first + i * stride;
  return ids;
}

Ids pick(const Ids& from, const Ids& positions) {
  Ids ids(from.empty() ? 0 : positions.size());
  for (std::size_t i = 0; i < ids.size(); ++i) ids[i] = from[positions[i]];
  return ids;
}

Ids joined(Ids first, const Ids& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Graph::Graph() {
  constant(0);
  constant(1);
}

bool Graph::is_whole(const Ids& ids) const { return !ids.empty() && ids == node_of(ids.front()).ids(); }

Ids Graph::append(Node node) {
  node.first = values();
  owners_.insert(owners_.end(), node.size, static_cast<int>(nodes_.size()));
  return nodes_.emplace_back(std::move(node)).ids();
}

Ids Graph::find_or_append(Node node) {
  if (node.size == 0) return {};
  const std::size_t hash = hash_of(node);
  for (auto [at, end] = by_hash_.equal_range(hash); at != end; ++at) {
    node.first = nodes_[at->second].first;
    if (node == nodes_[at->second]) return node.ids();
  }
  by_hash_.emplace(hash, static_cast<int>(nodes_.size()));
  return append(std::move(node));
}

int Graph::index_of(const Matrix& matrix) {
  const auto index = static_cast<int>(std::ranges::find(matrices_, matrix) - matrices_.begin());
  if (index == std::ssize(matrices_)) matrices_.push_back(matrix);
  return index;
}

Id Graph::constant(double value) {
  return find_or_append({.kind = Node::Kind::kConstant, .map = {MapOp::kFill, value}}).front();
}

Ids Graph::argument(int index, int size) {
  return find_or_append({.kind = Node::Kind::kArgument, .size = size, .index = index});
}

Ids Graph::read(Place place, int size) {
  return find_or_append({.kind = Node::Kind::kRead, .size = size, .place = place});
}

Ids Graph::map(Map map, const Ids& a, const Ids& b) {
  require(b.size() == (operand_count(map.op) == 2 ? a.size() : 0), "[Graph] an op's operands differ in size");
  if (map == Map{MapOp::kCombine, 1, 1}) {
    if (Ids layer = with_bias(a, b); !layer.empty()) return layer;
    if (Ids layer = with_bias(b, a); !layer.empty()) return layer;
  }
  Ids result(a.size());
  Ids working;
  for (int i = 0; i < std::ssize(a); ++i) {
    result[i] = without_work(map, a[i], b.empty() ? kAbsent : b[i]);
    if (result[i] == kAbsent) working.push_back(i);
  }
  const Ids computed =
      find_or_append({Node::Kind::kMap, static_cast<int>(working.size()), {pick(a, working), pick(b, working)}, map});
  for (std::size_t i = 0; i < working.size(); ++i) result[working[i]] = computed[i];
  return result;
}

Ids Graph::with_bias(const Ids& product, const Ids& bias) {
  if (product.empty()) return {};
  const Node& layer = node_of(product.front());
  const Node& source = node_of(bias.front());
  if (layer.kind != Node::Kind::kDense || source.kind != Node::Kind::kRead || !source.place.uniform ||
      matrices_[layer.index].bias_port != kAbsent || !is_whole(product) ||
      std::ranges::any_of(bias, [&](Id id) { return &node_of(id) != &source; }))
    return {};
  Matrix matrix = matrices_[layer.index];
  matrix.bias_port = source.place.port;
  for (const Id id : bias) matrix.biases.push_back(source.place.offset + id - source.first);
  return dense(matrix, Ids(layer.operands[0]), true);
}

Ids Graph::sum(int count, const Ids& terms) {
  require(count > 0 && std::ssize(terms) % count == 0, "[Graph] a sum's terms differ in size");
  const int size = static_cast<int>(terms.size()) / count;
  if (count == 1 || std::ranges::count(terms, kZero) == std::ssize(terms)) return {terms.begin(), terms.begin() + size};
  return find_or_append({.kind = Node::Kind::kSum, .size = size, .operands = {terms}, .index = count});
}

Ids Graph::dense(const Matrix& matrix, const Ids& x, bool biased) {
  require(x.size() == matrix.columns.size(), "[Graph] a matrix does not fit its operand");
  if (!biased && std::ranges::count(x, kZero) == std::ssize(x)) return Ids(matrix.rows.size());
  return find_or_append({.kind = Node::Kind::kDense,
                         .size = static_cast<int>(matrix.rows.size()),
                         .operands = {x},
                         .index = index_of(matrix),
                         .biased = biased});
}

Id Graph::write(Place place, const Ids& values) {
  return append({.kind = Node::Kind::kWrite, .operands = {values}, .place = place}).front();
}

Id Graph::outer(const Matrix& gradient, const Ids& x, const Ids& cotangent, bool biased) {
  return append({.kind = Node::Kind::kOuter, .operands = {x, cotangent}, .index = index_of(gradient), .biased = biased})
      .front();
}

Ids Graph::variable(const Ids& x) {
  return append({Node::Kind::kMap, static_cast<int>(x.size()), {x}, {MapOp::kCopy}});
}

Ids Graph::reordered(const Ids& x, int depth) {
  if (x.empty() || depth == 0 || is_whole(x)) return x;
  const Node node = node_of(x.front());
  if (!std::ranges::equal(node.ids(), [sorted = x]() mutable { return std::ranges::sort(sorted), sorted; }())) return x;
  Ids order = x;
  for (int& position : order) position -= node.first;
  if (node.kind == Node::Kind::kDense) {
    Matrix matrix = matrices_[node.index];
    matrix.rows = pick(matrix.rows, order);
    matrix.biases = pick(matrix.biases, order);
    return dense(matrix, node.operands[0], node.biased);
  }
  if (node.kind != Node::Kind::kMap || node.map.op == MapOp::kCopy) return x;
  const Ids a = reordered(pick(node.operands[0], order), depth - 1);
  return map(node.map, a, reordered(pick(node.operands[1], order), depth - 1));
}

std::vector<bool> Graph::needed_by(const Ids& roots, const std::vector<bool>& given) const {
  std::vector<bool> needed(nodes_.size());
  for (const Id id : roots) needed[owner(id)] = true;
  for (std::size_t index = nodes_.size(); index-- > 0;) {
    if (!needed[index] || (index < given.size() && given[index])) continue;
    for (const Ids& operand : nodes_[index].operands) {
      for (const Id id : operand) needed[owner(id)] = true;
    }
  }
  return needed;
}

Ids Graph::absorb(const Graph& source, const std::vector<bool>& wanted, const Substitute& substitute,
                  const Ids& ports) {
  Ids translation(source.values());
  translation[kOne] = kOne;
  const auto matrix_of = [&](const Node& node) {
    Matrix matrix = source.matrices_[node.index];
    for (int* port : {&matrix.port, &matrix.bias_port})
      *port = ports.empty() || *port == kAbsent ? *port : ports[*port];
    return matrix;
  };
  const auto copy = [&](const Node& node) -> Ids {
    const auto& [a, b, c] = node.operands;
    switch (node.kind) {
      case Node::Kind::kConstant: return {constant(node.map.alpha)};
      case Node::Kind::kArgument: return argument(node.index, node.size);
      case Node::Kind::kRead: return read(node.place, node.size);
      case Node::Kind::kMap: return map(node.map, a, b);
      case Node::Kind::kSum: return sum(node.index, a);
      case Node::Kind::kDense: return dense(matrix_of(node), a, node.biased);
      case Node::Kind::kWrite: return {write(node.place, a)};
      case Node::Kind::kOuter: break;
    }
    return {outer(matrix_of(node), a, b, node.biased)};
  };
  for (int index = 0; index < std::ssize(source.nodes_); ++index) {
    if (!wanted.empty() && !wanted[index]) continue;
    Node node = source.nodes_[index];
    for (Ids& operand : node.operands) operand = pick(translation, operand);
    const Ids given = substitute(index, node);
    std::ranges::copy(given.empty() ? copy(node) : given, translation.begin() + node.first);
  }
  return translation;
}

std::size_t Graph::hash() const {
  std::size_t hash = 0;
  for (const Node& node : nodes_) hash = mixed(hash, hash_of(node));
  return hash;
}

}  // namespace fusde

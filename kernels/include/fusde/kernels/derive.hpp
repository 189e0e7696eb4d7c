// Derivatives of programs, as more nodes of the same graph.
#pragma once

#include <fusde/kernels/graph.hpp>

namespace fusde {

/// Values, and a tangent or a cotangent for each.
struct Paired {
  Ids values;
  Ids partners;
};

struct Cotangents {
  std::vector<Ids> of_variables;
  Ids effects;  ///< They add to the ports' gradients.
};

/// Variables are whole nodes, and are taken as independent. `gradient_ports` has, for each port, the port of its
/// gradient or kAbsent; it may be empty.
Cotangents pull_back(Graph& graph, const Paired& outputs, const std::vector<Ids>& variables,
                     const Ids& gradient_ports = {});

/// The tangents of `outputs`. `tangent_ports` has, for each port, the port of its tangent or kAbsent; it may be empty.
Ids push_forward(Graph& graph, const Ids& outputs, const std::vector<Paired>& variables, const Ids& tangent_ports = {});

}  // namespace fusde

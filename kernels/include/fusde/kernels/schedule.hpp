#pragma once

#include <array>

namespace fusde {

/// Every solver keeps two vectors: the state X, and the probe Z at which the fields f and g are evaluated. With dz
/// the control's increment over `step`, an update is
///
///     X <- X + state_drift f + state_noise g dz
///     Z <- probe_state X + probe_probe Z + probe_drift f + probe_noise g dz      (with the new X)
///
/// The two drift coefficients include the step's length.
template <class Number>
struct Update {
  Number state_drift = 0;
  Number state_noise = 0;
  Number probe_state = 0;
  Number probe_probe = 0;
  Number probe_drift = 0;
  Number probe_noise = 0;
  int step = 0;
  int output = -1;  ///< The output point that the new X is, if any.
};

/// One evaluation of both fields, and the updates that use it. Two updates belong to consecutive steps, and at most
/// one of them has an output.
template <class Number>
struct Evaluation {
  Number time = 0;
  int update_count = 0;
  std::array<Update<Number>, 2> updates;
};

}  // namespace fusde

#pragma once

#include <fusde/kernels/polyline.hpp>

namespace fusde {

/// Backend::interpolate, an element at a time.
template <class T>
struct PolylineJob {
  FUSDE_PORTABLE void operator()(Index item) const {
    out[item] = static_cast<T>(slopes ? line.slope(line.piece(in[item])) : line(in[item]));
  }

  Polyline line;
  bool slopes;
  T* out;
  const T* in;
};

}  // namespace fusde

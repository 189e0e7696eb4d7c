// NVRTC reads this header too.
#pragma once

namespace fusde {

/// Where a port lies in one run. A gradient that all paths share lies at `path_stride` in each worker's own sums.
struct PortView {
  float* data;
  long long path_stride;
  long long row_stride;
};

}  // namespace fusde

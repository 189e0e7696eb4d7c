// NVRTC reads this header too, so it includes nothing.
#pragma once

namespace fusde {

struct NoiseTerm {
  unsigned long long seed;
  float scale;
};

}  // namespace fusde

// Include before any Highway header: every file must compile the same set of targets.
#pragma once

// The kernels keep vectors in structs and arrays, which rules out the scalable instruction sets. NEON covers Arm.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSSE3)

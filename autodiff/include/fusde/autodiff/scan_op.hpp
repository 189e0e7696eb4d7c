#pragma once

#include <memory>

#include <fusde/autodiff/tape.hpp>
#include <fusde/kernels/scan.hpp>

namespace fusde {

/// Runs a scan as one node of the tape. Its derivatives of every order are scans too.
///
/// `ports` has an input for each port that is read, a constant of the right shape for each that is to be written, and
/// nothing for the rest. The result has the written ones, in the same places. `spare_bytes` is what derivatives may
/// hold beyond the carried numbers, to save time.
Vars run_scan(std::shared_ptr<const Scan> scan, Itinerary itinerary, Vars ports, Index spare_bytes);

}  // namespace fusde

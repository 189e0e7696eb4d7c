#include "support/closed_form_checks.hpp"
#include "support/devices.hpp"

namespace fusde {

class ClosedFormOnGpu : public DeviceTest {};
INSTANTIATE_TEST_SUITE_P(, ClosedFormOnGpu, testing::Values("cuda"), [](const auto& info) { return info.param; });

TEST_P(ClosedFormOnGpu, MatchesTheTape) {
  expect_closed_form_matches_twin(closed_form<TestForm<Noise::kDiagonal>>, device(),
                                  {Solver::kEuler, Solver::kMilstein, Solver::kSrk});
}

}  // namespace fusde

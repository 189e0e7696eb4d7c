#include "support/closed_form_checks.hpp"

namespace fusde {
namespace {

TEST(ClosedForm, MatchesTheTapeWithAPathOnEachLane) { expect_closed_forms_match_twins<closed::Lanes>(cpu_device()); }

// This is the code that each GPU thread runs.
TEST(ClosedForm, MatchesTheTapeOnePathAtATime) {
  expect_closed_forms_match_twins<float>(cpu_device());
  expect_closed_form_matches_twin(closed_form<TestForm<Noise::kScalar>, float>, cpu_device(),
                                  {Solver::kMilstein, Solver::kSrk});
}

}  // namespace
}  // namespace fusde

// From measurements to verdicts.
#include <algorithm>
#include <map>
#include <numbers>

#include <fusde/core/error.hpp>

#include "checks.hpp"

namespace fusde {
namespace {

// The chance that a perfect model leaves any band. It is well under the 1 in 10 that is promised, since heavy tails
// make the errors themselves uncertain.
constexpr double kFalseAlarms = 0.02;
// Past two standard errors, a difference of twice the tolerance could well go unseen.
constexpr double kErrorsInTolerance = 2;
// A distance is skewed like the size of a normal number, whose far quantiles lie this much further out.
constexpr double kDistanceSkew = 1.4;

// The size that a normal number exceeds with this chance.
double normal_reach(double chance) {
  double low = 0;
  double high = 10;
  while (high - low > 1e-6) {
    const double middle = (low + high) / 2;
    (std::erfc(middle / std::numbers::sqrt2) > chance ? low : high) = middle;
  }
  return low;
}

// The same for Student's t, as the error is estimated from the blocks. It is within a few percent from 8 blocks up.
double student_reach(double normal, Index blocks) {
  const auto freedom = static_cast<double>(std::max(blocks, kFewestBlocks) - 1);
  return std::sqrt(freedom * std::expm1(normal * normal * (freedom - 1.5) / ((freedom - 1) * (freedom - 1))));
}

Verdict verdict_of(const Check& check) {
  const Metric& metric = check.metric;
  if (check.blocks < kFewestBlocks || !std::isfinite(metric.value)) return Verdict::kTooLittleData;
  const double excess = metric.value - metric.real;
  const double difference = check.kind == Check::Kind::kDifference ? std::abs(excess) : excess;
  if (difference > std::max(metric.tolerance, metric.high - metric.real)) return Verdict::kFail;
  if (kErrorsInTolerance * check.error <= metric.tolerance) return Verdict::kPass;
  return check.role == Check::Role::kOptional ? Verdict::kNone : Verdict::kTooLittleData;
}

}  // namespace

void judge(Checks& checks) {
  const auto has_band = [](const Check& check) {
    return check.kind != Check::Kind::kSettled && std::isfinite(check.metric.real);
  };
  const auto count = std::max<Index>(1, std::ranges::count_if(checks, has_band));
  const double normal = normal_reach(kFalseAlarms / static_cast<double>(count));
  for (Check& check : checks) {
    if (!has_band(check)) continue;
    Metric& metric = check.metric;
    const double reach =
        student_reach(normal, check.blocks) * check.error * (check.kind == Check::Kind::kDistance ? kDistanceSkew : 1);
    metric.low = check.kind == Check::Kind::kDifference ? metric.real - reach : 0;
    metric.high = metric.real + reach;
    metric.verdict = verdict_of(check);
  }
}

void conclude(const Checks& checks, Assessment& assessment) {
  std::map<Verdict, Index> counts;
  std::map<Verdict, Index> votes;
  std::vector<std::string> failed;
  bool tails_unclear = false;
  for (const Check& check : checks) {
    const Metric& metric = assessment.metrics.emplace_back(check.metric);
    ++counts[metric.verdict];
    if (check.role != Check::Role::kDetail) ++votes[metric.verdict];
    if (check.role == Check::Role::kTail && metric.verdict != Verdict::kPass) tails_unclear = true;
    if (metric.verdict == Verdict::kFail && std::ranges::count(failed, metric.name) == 0) failed.push_back(metric.name);
  }
  const Index judged = counts[Verdict::kPass] + counts[Verdict::kFail] + counts[Verdict::kTooLittleData];
  if (!failed.empty()) {
    assessment.verdict = Verdict::kFail;
    assessment.summary = message("The samples differ from the data on ", counts[Verdict::kFail], " of ", judged,
                                 " checks: ", join(failed), ".");
  } else if (tails_unclear || votes[Verdict::kPass] <= votes[Verdict::kTooLittleData]) {
    assessment.verdict = Verdict::kTooLittleData;
    assessment.summary =
        message("No check fails, but ", counts[Verdict::kTooLittleData], " of ", judged,
                " could not have shown a sizeable error", tails_unclear ? ", among them checks of the tails." : ".");
  } else {
    assessment.verdict = Verdict::kPass;
    assessment.summary = message("The samples match the data on ", counts[Verdict::kPass], " of ", judged, " checks",
                                 counts[Verdict::kPass] < judged ? "; there is too little data for the rest." : ".");
  }
}

double severity(const Metric& metric) {
  const double allowed = std::fmax(metric.tolerance, metric.high - metric.real);
  return std::fmax(0, std::abs(metric.value - metric.real) / allowed);
}

}  // namespace fusde

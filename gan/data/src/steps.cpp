#include "steps.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>

#include <fusde/core/error.hpp>
#include <fusde/gan/table/dates.hpp>
#include <fusde/gan/table/numbers.hpp>

namespace fusde {
namespace {

constexpr double kMonthSeconds = 365.2425 / 12 * kDaySeconds;
// A market's longest closings last about a week, and are not worth a note.
constexpr double kHoleInSteps = 10;
// The cadence is the median step of each stretch. These are long enough that weekends do not move it.
constexpr Index kStretches = 10;
constexpr Index kShortestStretch = 20;
constexpr double kCadenceChange = 1.9;  // just under a doubling

}  // namespace

void append_steps(std::span<const double> times, std::vector<double>& steps) {
  for (std::size_t row = 1; row < times.size(); ++row) {
    if (times[row] > times[row - 1]) steps.push_back(times[row] - times[row - 1]);
  }
}

double median_step(std::span<double> steps) {
  std::ranges::nth_element(steps, steps.begin() + std::ssize(steps) / 2);
  return steps[steps.size() / 2];
}

double nominal_step(double step) {
  for (const double months : {1, 2, 3, 4, 6, 12}) {
    // Months of 30 and 31 days, but not four weeks.
    if (std::abs(step - months * kMonthSeconds) <= 2 * kDaySeconds) return months * kMonthSeconds;
  }
  return parse_number(message(std::setprecision(7), step), '.').value_or(step);
}

std::string step_text(double step, bool dated) {
  if (!dated) return message(step);
  constexpr std::array<std::pair<double, const char*>, 4> kUnits{
      {{kDaySeconds, " day"}, {3600, " hour"}, {60, " minute"}, {1, " second"}}};
  const auto* unit = std::find_if(kUnits.begin(), kUnits.end() - 1, [&](const auto& one) { return step >= one.first; });
  return message(std::setprecision(4), step / unit->first, unit->second, step == unit->first ? "" : "s");
}

std::vector<std::string> uneven_step_notes(const Records& records) {
  std::vector<double> steps;
  for (const Record& record : records.records) append_steps(record.times, steps);
  if (steps.empty()) return {};
  const Index count = std::ssize(steps);
  const Index stretches = std::clamp<Index>(count / kShortestStretch, 1, kStretches);
  std::vector<double> cadences;
  for (Index i = 0; i < stretches; ++i)
    cadences.push_back(
        median_step({steps.begin() + i * count / stretches, steps.begin() + (i + 1) * count / stretches}));
  const auto [fastest, slowest] = std::ranges::minmax(cadences);
  const double shortest_hole = kHoleInSteps * slowest;
  const auto holes = std::ranges::count_if(steps, [&](double step) { return step > shortest_hole; });
  const auto text = [&](double step) { return step_text(step, records.dated); };

  std::vector<std::string> notes;
  if (slowest >= kCadenceChange * fastest) {
    notes.push_back(message("rows count as equal steps, but their usual step varies from ", text(fastest), " to ",
                            text(slowest), "; resample them, or see --clock time"));
  }
  if (holes > 0) {
    notes.push_back(message("rows count as equal steps, but the times have ", holes,
                            holes == 1 ? " hole of " : " holes of up to ", text(std::ranges::max(steps)),
                            " among steps of ", text(median_step(steps)), "; --clock time makes holes gaps"));
  }
  return notes;
}

}  // namespace fusde

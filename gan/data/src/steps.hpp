// The steps from one row's time to the next.
#pragma once

#include <span>
#include <string>
#include <vector>

#include <fusde/gan/records.hpp>

namespace fusde {

/// Steps within this share of each other count as equal. February is 10% shorter than the longest months.
inline constexpr double kStepTolerance = 0.11;

/// Appends the steps that go forward.
void append_steps(std::span<const double> times, std::vector<double>& steps);

/// Reorders the steps, of which there must be some.
double median_step(std::span<double> steps);

/// The step that was meant: the mean length of a month, quarter or year, or else the step without rounding noise.
double nominal_step(double step);

/// With a unit, if it is the time between dates.
std::string step_text(double step, bool dated);

/// What counting the rows as equal steps hides: long holes, and a change of cadence.
std::vector<std::string> uneven_step_notes(const Records& records);

}  // namespace fusde

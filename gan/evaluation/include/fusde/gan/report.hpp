#pragma once

#include <iosfwd>
#include <string>

#include <vector>

#include <fusde/gan/evaluate.hpp>
#include <fusde/gan/trainer.hpp>

namespace fusde {

struct Report {
  std::string title;
  Assessment assessment;
  std::vector<std::string> notes;  ///< On how the data was read, and how training went.
  const TrainStatus* training = nullptr;
};

/// For each metric, the channel on which it does worst; then the findings and the verdict.
void print_metrics(std::ostream& out, const Assessment& assessment);
std::string metrics_json(const Report& report);
/// One file, with no scripts and nothing to fetch.
std::string html_report(const Report& report);

/// Four significant digits, or nothing for NaN.
std::string number_text(double value);

}  // namespace fusde

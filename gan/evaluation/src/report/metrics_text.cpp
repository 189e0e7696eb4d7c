#include <algorithm>
#include <cmath>
#include <iomanip>
#include <ostream>

#include <nlohmann/json.hpp>

#include <fusde/core/names.hpp>

#include "../checks.hpp"
#include "parts.hpp"

namespace fusde {
namespace {

std::pair<bool, double> badness(const Metric& metric) { return {metric.verdict == Verdict::kFail, severity(metric)}; }

}  // namespace

std::string number_text(double value) { return std::isnan(value) ? "" : message(std::setprecision(4), value); }

std::string band_text(const Metric& metric) {
  return std::isnan(metric.low) ? "" : message(std::setprecision(3), metric.low, " to ", metric.high);
}

std::string subject_text(const Metric& metric) {
  return metric.detail.empty() ? metric.channel : message(metric.channel, " (", metric.detail, ")");
}

void print_metrics(std::ostream& out, const Assessment& assessment) {
  std::vector<Metric> worst;
  for (const Metric& metric : assessment.metrics) {
    const auto known = std::ranges::find(worst, metric.name, &Metric::name);
    if (known == worst.end()) {
      worst.push_back(metric);
    } else if (badness(metric) > badness(*known)) {
      *known = metric;
    }
  }
  const auto row = [&](const std::string& name, const std::string& channel, const std::string& value,
                       const std::string& real, const std::string& band, const std::string& verdict) {
    out << "  " << std::left << std::setw(39) << name << std::setw(15) << printable(channel) << std::right
        << std::setw(11) << value << std::setw(11) << real << std::setw(22) << band << "  " << verdict << '\n';
  };
  row("metric", "worst channel", "generated", "real", "band of chance", "verdict");
  for (const Metric& metric : worst) {
    row(metric.name + (metric.fitted ? " *" : ""), subject_text(metric), number_text(metric.value),
        number_text(metric.real), band_text(metric), name_of(kVerdictNames, metric.verdict));
  }
  out << "  * Default training fits this directly, so it is not independent evidence.\n";
  for (const std::string& note : assessment.notes) out << "note: " << printable(note) << '\n';
  for (const std::string& finding : assessment.findings) out << "- " << printable(finding) << '\n';
  out << "Verdict: " << name_of(kVerdictNames, assessment.verdict) << ". " << assessment.summary << '\n';
}

std::string metrics_json(const Report& report) {
  constexpr std::array<std::string_view, 3> kSources{"real", "generated", "comparison"};
  const Assessment& assessment = report.assessment;
  nlohmann::ordered_json json{{"verdict", name_of(kVerdictNames, assessment.verdict)},
                              {"summary", assessment.summary},
                              {"findings", assessment.findings},
                              {"notes", assessment.notes},
                              {"real_paths", assessment.real_paths},
                              {"generated_paths", assessment.generated_paths}};
  for (const Metric& metric : assessment.metrics) {
    json["metrics"].push_back({{"name", metric.name},
                               {"channel", metric.channel},
                               {"detail", metric.detail},
                               {"value", metric.value},
                               {"real", metric.real},
                               {"low", metric.low},
                               {"high", metric.high},
                               {"tolerance", metric.tolerance},
                               {"fitted", metric.fitted},
                               {"verdict", name_of(kVerdictNames, metric.verdict)}});
  }
  for (const Chart& chart : assessment.charts) {
    if (chart.curves.size() > 2) continue;  // paths and fans are only for looking at
    nlohmann::ordered_json& curve = json["curves"].emplace_back(nlohmann::ordered_json{
        {"channel", chart.section}, {"name", chart.title}, {chart.x_label, chart.curves.front().x}});
    for (const Curve& one : chart.curves) curve[name_of(kSources, one.source)] = one.y;
  }
  if (const TrainStatus* status = report.training) {
    json["training"] = {{"steps", status->steps},
                        {"best_step", status->best_step},
                        {"rollbacks", status->rollbacks},
                        {"skipped_updates", status->skipped_updates}};
    for (const auto& [step, score, objective] : status->history)
      json["training"]["history"].push_back({{"step", step}, {"score", score}, {"objective", objective}});
  }
  return json.dump(1) + '\n';
}

}  // namespace fusde

#include <sstream>

#include <fusde/core/names.hpp>

#include "parts.hpp"

namespace fusde {
namespace {

constexpr std::array<std::string_view, 4> kVerdictClasses{"pass", "fail", "unclear", "none"};

constexpr const char* kHead = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 sans-serif; color: #222; background: white; max-width: 1140px; margin: 2em auto; padding: 0 1em }
.charts { display: grid; grid-template-columns: repeat(auto-fill, minmax(330px, 1fr)); gap: 8px }
.verdict { padding: 0.8em 1em; border-radius: 6px; font-size: 1.1em }
.pass { background: #e2f3e2 } .fail { background: #fbe0de } .unclear { background: #fdf3d5 }
.real { color: #1f6fb4 } .generated { color: #e0701a }
.findings { font-size: 1.1em } figure { margin: 0 } figcaption { padding-left: 14% }
details { border-top: 1px solid #e6e6e6; padding: 0.4em 0; overflow-x: auto } summary { cursor: pointer; font-weight: bold }
table { border-collapse: collapse } th, td { padding: 2px 12px; border-bottom: 1px solid #e6e6e6; text-align: left }
</style>
)";

void write_metrics(std::ostream& html, const Assessment& assessment) {
  html
      << "<details><summary>All metrics</summary><p>The band is where chance alone could put a perfect model. A metric "
         "passes inside it, or within the tolerance of the real value. Default training fits those marked * directly, "
         "so they are not independent "
         "evidence.</p>\n"
         "<table><tr><th>Metric<th>Channel<th>Generated<th>Real<th>Band<th>Tolerance<th>Verdict\n";
  for (const Metric& metric : assessment.metrics) {
    html << "<tr><td>" << metric.name << (metric.fitted ? " *" : "") << "<td>" << escape_html(subject_text(metric))
         << "<td>" << number_text(metric.value) << "<td>" << number_text(metric.real) << "<td>" << band_text(metric)
         << "<td>" << (metric.tolerance > 0 ? number_text(metric.tolerance) : "") << "<td class='"
         << name_of(kVerdictClasses, metric.verdict) << "'>" << name_of(kVerdictNames, metric.verdict) << '\n';
  }
  html << "</table></details>\n";
}

std::vector<Chart> training_charts(const TrainStatus& status) {
  Curve score{Curve::Source::kComparison};
  Curve objective{Curve::Source::kComparison};
  for (const Validation& validation : status.history) {
    score.x.push_back(static_cast<double>(validation.step));
    score.y.push_back(validation.score);
    if (validation.step <= status.warm_steps) continue;
    objective.x.push_back(score.x.back());
    objective.y.push_back(validation.objective);
  }
  return {{"Training", "Validation score (lower is better)", "step", {score}},
          {"Training", "Distance seen by the objective", "step", {objective}}};
}

void write_featured_charts(std::ostream& html, const std::vector<Chart>& charts) {
  html << "<div class='charts'>\n";
  for (const Chart& chart : charts) {
    if (chart.featured)
      html << "<figure><figcaption>" << escape_html(chart.section) << "</figcaption>" << chart_svg(chart)
           << "</figure>\n";
  }
  html << "</div>\n";
}

void write_folded_charts(std::ostream& html, const std::vector<Chart>& charts) {
  for (std::size_t i = 0; i < charts.size(); ++i) {
    if (i == 0 || charts[i].section != charts[i - 1].section)
      html << "<details><summary>Charts: " << escape_html(charts[i].section) << "</summary><div class='charts'>\n";
    html << chart_svg(charts[i]);
    if (i + 1 == charts.size() || charts[i].section != charts[i + 1].section) html << "</div></details>\n";
  }
}

void write_items(std::ostream& html, const std::vector<std::string>& items) {
  for (const std::string& item : items) html << "<li>" << escape_html(item) << '\n';
}

}  // namespace

std::string html_report(const Report& report) {
  const Assessment& assessment = report.assessment;
  std::ostringstream html;
  html << kHead << "<title>" << escape_html(report.title) << "</title><h1>" << escape_html(report.title)
       << "</h1>\n<p class='verdict " << name_of(kVerdictClasses, assessment.verdict)
       << "'><b>Verdict: " << name_of(kVerdictNames, assessment.verdict) << ".</b></p>\n<ul class='findings'>";
  write_items(html, assessment.findings);
  html << "</ul>\n<p>" << assessment.real_paths << " <b class='real'>real</b> paths are compared with "
       << assessment.generated_paths << " <b class='generated'>generated</b> ones.</p>\n";
  write_featured_charts(html, assessment.charts);
  html << "<ul>";
  write_items(html, {assessment.summary});
  write_items(html, assessment.notes);
  write_items(html, report.notes);
  html << "</ul>\n";
  write_metrics(html, assessment);
  write_folded_charts(html, assessment.charts);
  if (report.training != nullptr) write_folded_charts(html, training_charts(*report.training));
  return html.str() + "</html>\n";
}

}  // namespace fusde

#pragma once

#include <string_view>

#include <fusde/gan/report.hpp>

namespace fusde {

std::string chart_svg(const Chart& chart);
std::string escape_html(std::string_view text);
std::string band_text(const Metric& metric);
/// The channel, with the rule or the label if there is one.
std::string subject_text(const Metric& metric);

}  // namespace fusde

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

#include <fusde/core/names.hpp>

#include "parts.hpp"

namespace fusde {
namespace {

constexpr std::array<std::string_view, 3> kColours{"#1f6fb4", "#e0701a", "#555555"};

class Axis {
 public:
  Axis(double first_pixel, double last_pixel) : first_pixel_(first_pixel), last_pixel_(last_pixel) {}

  void include(const std::vector<double>& values) {
    for (const double value : values) {
      if (!std::isfinite(value)) continue;
      low_ = std::min(low_, value);
      high_ = std::max(high_, value);
    }
  }

  double pixel(double value) const {
    return std::lerp(first_pixel_, last_pixel_, high_ > low_ ? (value - low_) / (high_ - low_) : 0.5);
  }

  // A few multiples of 1, 2 or 5 times a power of ten.
  std::vector<double> ticks() const {
    if (!(high_ > low_)) return high_ == low_ ? std::vector{low_} : std::vector<double>();
    const double rough = (high_ - low_) / 5;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    const double step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > power ? 2 : 1);
    std::vector<double> result;
    for (int i = 0; i < 7; ++i) {
      if (const double tick = (std::ceil(low_ / step) + i) * step + 0.0; tick <= high_) result.push_back(tick);
    }
    return result;
  }

 private:
  double first_pixel_;
  double last_pixel_;
  double low_ = HUGE_VAL;
  double high_ = -HUGE_VAL;
};

}  // namespace

std::string escape_html(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (std::string_view("&<>\"'").find(c) == std::string_view::npos) {
      result += c;
    } else {
      result += message("&#", static_cast<int>(c), ';');
    }
  }
  return result;
}

std::string chart_svg(const Chart& chart) {
  Axis x(52, 350);
  Axis y(190, 30);
  for (const Curve& curve : chart.curves) {
    x.include(curve.x);
    y.include(curve.y);
    y.include(curve.upper);
  }
  std::ostringstream svg;
  svg << std::fixed << std::setprecision(1)
      << "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 360 224' font-family='sans-serif' font-size='10' "
         "fill='#444' role='img'>"
      << "<rect width='360' height='224' fill='white'/><text x='52' y='16' font-size='12' font-weight='bold'>"
      << escape_html(chart.title) << "</text><text x='201' y='219' text-anchor='middle'>" << escape_html(chart.x_label)
      << "</text>";
  for (const double tick : x.ticks())
    svg << "<text x='" << x.pixel(tick) << "' y='205' text-anchor='middle'>" << message(tick) << "</text>";
  for (const double tick : y.ticks()) {
    svg << "<path d='M52 " << y.pixel(tick) << "H350' stroke='#e6e6e6'/><text x='48' y='" << y.pixel(tick) + 3
        << "' text-anchor='end'>" << message(tick) << "</text>";
  }
  const bool crowded = chart.curves.size() > 6;
  for (const Curve& curve : chart.curves) {
    const auto point = [&](std::size_t i, const std::vector<double>& values) {
      if (std::isfinite(values[i])) svg << x.pixel(curve.x[i]) << ',' << y.pixel(values[i]) << ' ';
    };
    svg << "<polyline points='";
    for (std::size_t i = 0; i < curve.y.size(); ++i) point(i, curve.y);
    for (std::size_t i = curve.upper.size(); i-- > 0;) point(i, curve.upper);
    svg << "' stroke='" << name_of(kColours, curve.source) << "' stroke-width='"
        << (crowded || !curve.upper.empty() ? 0.7 : 1.5) << "' fill='"
        << (curve.upper.empty() ? "none" : name_of(kColours, curve.source)) << "' fill-opacity='0.1'/>";
  }
  return svg.str() + "</svg>\n";
}

}  // namespace fusde

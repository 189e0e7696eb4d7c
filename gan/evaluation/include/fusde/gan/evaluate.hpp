#pragma once

#include <array>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include <fusde/gan/dataset.hpp>
#include <fusde/gan/model.hpp>

namespace fusde {

enum class Verdict { kPass, kFail, kTooLittleData, kNone };
inline constexpr std::array<std::string_view, 4> kVerdictNames{"pass", "fail", "too little data to tell", "not judged"};

struct Metric {
  std::string name;
  std::string channel;  ///< Empty if it covers them all.
  double value;         ///< For the generated paths.
  double real;          ///< The same for real paths, or for real against real.
  /// Where chance alone could put the value if the model were right; NaN where there is no such band.
  double low = std::numeric_limits<double>::quiet_NaN();
  double high = std::numeric_limits<double>::quiet_NaN();
  double tolerance = 0;  ///< A difference this small passes even outside the band.
  bool fitted = false;   ///< Default training fits it directly, so passing is not independent evidence.
  Verdict verdict = Verdict::kNone;
  std::string detail;  ///< The rule of `invalid_samples`, or the label of a metric that is for one.
};

struct Curve {
  enum class Source { kReal, kGenerated, kComparison };

  Source source;
  std::vector<double> x;
  std::vector<double> y;
  std::vector<double> upper;  ///< If given, the curve is a band from `y` up to this.
};

struct Chart {
  std::string section;
  std::string title;
  std::string x_label;
  std::vector<Curve> curves;
  bool featured = false;  ///< One of the few that a report shows beside its findings.
};

struct EvaluationOptions {
  Seed seed = 0;
  /// Compare with the test paths alone, however few they are. It throws if there are under 2.
  bool held_out = false;
  /// The most paths on each side for the classifier, the predictor and the MMD. Zero skips them.
  Index learning_paths = 2048;
  /// The share of each path that the predictor must foresee.
  double predicted_share = 0.2;
  /// Called now and then with the name of the work in hand. It may throw, to stop.
  std::function<void(std::string_view)> on_progress = [](std::string_view /*work*/) {};
  /// Lets the charts draw some real paths, which anyone who has the report can then read.
  bool shows_real_paths = false;
};

struct Assessment {
  Verdict verdict;
  std::string summary;
  std::vector<std::string> findings;  ///< At most five sentences, worst first.
  std::vector<std::string> notes;
  Index real_paths;
  Index generated_paths;
  std::vector<Metric> metrics;
  std::vector<Chart> charts;

  /// The first metric with this name; throws if there is none.
  const Metric& metric(std::string_view name) const;
};

/// Compares samples, [paths, points, channels] in the data's units, with the data. docs/evaluation.md defines each
/// metric. NaN is a gap or a series' end where the data has gaps, and otherwise makes a sample invalid.
Assessment evaluate(const Array& samples, const Dataset& data, const Split& split, const DevicePtr& device,
                    const EvaluationOptions& options = {});

/// The same for a model's samples, drawn with the data's labels.
Assessment evaluate(const Model& model, const Dataset& data, const Split& split, const EvaluationOptions& options = {});

/// The same, held out if there are enough test paths to judge by, and otherwise with all the paths and a note.
Assessment evaluate_after_training(const Model& model, const Dataset& data, const Split& split,
                                   EvaluationOptions options = {});

}  // namespace fusde

#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include <fusde/gan/conditioning.hpp>
#include <fusde/gan/dataset.hpp>

namespace fusde {

/// How paths' conditions, anchored starts and lengths go together, in that order: a Gaussian copula, with marginals for
/// each label. A model may lack it altogether.
struct PathLaw {
  std::vector<Bands> marginals;  ///< [labels or 1, variables]
  std::vector<double> root;      ///< The correlations' lower Cholesky factor.
  std::vector<double> steps;     ///< Of each variable's grid.
  bool has_lengths = false;

  Index variables() const { return std::ssize(steps); }
  const Bands& marginal(Index label, Index variable) const {
    return marginals[std::max<Index>(label, 0) * variables() + variable];
  }
};

/// kAuto finds each channel's rules. It anchors a channel whose paths all start at one value, or whose windows' levels
/// differ far more than they move. The others treat all channels alike, and find no rules.
enum class Transform { kAuto, kNone, kLog, kRelative, kLogRelative };
inline constexpr std::array<std::string_view, 5> kTransformNames{"auto", "none", "log", "relative", "log-relative"};

/// All that is known of a table, apart from how its paths move.
struct Description {
  std::vector<Channel> channels;
  std::vector<std::string> labels;
  std::vector<double> label_shares;  ///< Of the training paths.
  Conditioning conditioning;
  PathLaw law;
  Reading reading;
  std::vector<std::string> overrules;
  std::string fingerprint;         ///< Of the data and the split that it was fitted on. Empty if that is not known.
  std::vector<std::string> notes;  ///< What was left out or overlooked. They may quote rows, so they are not saved.

  Index anchored_channels() const { return std::ranges::count_if(channels, &Channel::anchored); }
  /// Whether float32 would lose some channel's grid or its moves.
  bool needs_float64() const;
  /// Throws unless the parts fit each other.
  void check() const;
};

/// Looks at the training paths alone, but for the last values, at which samples start. docs/description.md has the
/// rules, and the form of `overrules`, such as "humidity:max=100".
Description describe(const Dataset& data, const Split& split, Transform transform = Transform::kAuto,
                     const std::vector<std::string>& overrules = {});

/// A channel's rules and how it is modelled, in words.
std::string describe_in_words(const Description& description, Index channel);

struct BrokenRule {
  std::string channel;
  std::string rule;
  double share;  ///< Of the paths.
};

/// The rules that more of the same data would keep, and that some of these paths break by more than float32's rounding.
std::vector<BrokenRule> rules_broken_by(const Description& description, const Dataset& paths);

/// A JSON object.
std::string to_json_text(const Description& description);
/// Other keys are ignored. Throws invalid_argument if the text is not a whole and consistent description.
Description description_from_json(std::string_view text);

}  // namespace fusde

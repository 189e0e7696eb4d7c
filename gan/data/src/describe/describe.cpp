// Fits a description, one kind of rule after another.
#include <fusde/core/names.hpp>
#include <fusde/gan/running_moments.hpp>

#include "observations.hpp"

namespace fusde {
namespace {

// Of each channel. Rules allow for more exceptions than so many rows can hide.
constexpr Index kMostDescribedRows = Index{1} << 17;

// Evenly spread over each label, and with no row twice.
std::vector<Index> separate_paths(const Dataset& data, std::span<const Index> train) {
  std::vector<Index> separate;
  for (const Index path : train) {
    const bool windows = !data.first_rows.empty() && !separate.empty();
    const Index rows = windows ? data.first_rows[path] - data.first_rows[separate.back()] : 0;
    if (rows <= 0 || rows >= data.points()) separate.push_back(path);
  }
  const Index stride = ceil_div(std::ssize(separate), std::max<Index>(32, kMostDescribedRows / data.points()));
  std::vector<Index> seen(data.label_names.size() + 1);
  std::erase_if(separate,
                [&](Index path) { return seen[data.labels.empty() ? 0 : data.labels[path]]++ % stride != 0; });
  return separate;
}

class Describer {
 public:
  Describer(const Dataset& data, const Split& split, Transform transform, const std::vector<std::string>& overrules)
      : data_(data), transform_(transform), paths_(separate_paths(data, split.train)), channels_(result_.channels) {
    for (const Index path : paths_) {
      if (!data.labels.empty()) labels_.push_back(data.labels[path]);
    }
    const Index points = std::min(data.points(), 8 * kMostDescribedRows);
    columns_.assign(data.channel_count(), {std::vector<double>(paths_.size() * points), points, labels_});
    for (Index place = 0; place < std::ssize(paths_) * points; ++place) {
      const std::span<const double> row = data.row_of(paths_[place / points], place % points);
      for (Index i = 0; i < data.channel_count(); ++i) columns_[i].values[place] = row[i];
    }
    for (Index i = 0; i < data.channel_count(); ++i) {
      channels_.push_back({data.channels[i]});
      overrules_.emplace_back(overrules, data, i);
    }
    sorted_.resize(data.channel_count());
  }

  /// Also gives which channels wander.
  Description channels(std::vector<bool>& wandering) && {
    std::vector<bool> free;
    for (Index i = 0; i < data_.channel_count(); ++i) {
      find_own_rules(i);
      free.push_back(infers(i, "none") && overrules_[i].leaves_relations() && channels_[i].scale > 0 &&
                     !is_category(i));
    }
    find_relations(channels_, columns_, free);
    for (Index i = 0; i < data_.channel_count(); ++i) {
      if (channels_[i].relation == Relation::kNone && channels_[i].scale > 0) choose_root_form(i);
    }
    if (windows()) find_followers(channels_, columns_, free);
    for (const Index i : decoding_order(channels_)) {
      const Observations own = channels_[i].relation == Relation::kNone ? Observations() : choose_related_form(i);
      wandering[i] = channels_[i].anchored && windows();
      finish(i, own.values.empty() ? columns_[i] : own);
    }
    return std::move(result_);
  }

 private:
  bool windows() const { return !data_.first_rows.empty(); }
  bool is_category(Index i) const { return !data_.reading.categories.empty() && !data_.reading.categories[i].empty(); }
  bool infers(Index i, std::string_view rule) const {
    return transform_ == Transform::kAuto && overrules_[i].leaves(rule);
  }

  void find_own_rules(Index i) {
    Channel& channel = channels_[i];
    if (infers(i, "outliers") && !is_category(i)) {
      if (take_out_outliers(channel, columns_[i]) > 0) {
        // The report repeats the note, so it gives the limits and not the values.
        std::vector<std::string> sides;
        if (std::isfinite(channel.outliers_below)) sides.push_back("below " + shortest_text(channel.outliers_below));
        if (std::isfinite(channel.outliers_above)) sides.push_back("above " + shortest_text(channel.outliers_above));
        result_.notes.push_back(message(channel.name, " has values far beyond all the others, ", join(sides, " and "),
                                        ", which training takes as gaps; keep them with --rule '", channel.name,
                                        ":outliers=keep'"));
      }
    }
    const std::vector<double>& sorted = sorted_[i] = columns_[i].sorted();
    if (sorted.empty() ||
        std::ranges::none_of(columns_[i].values, [&](double x) { return x < sorted.front() || x > sorted.front(); })) {
      channel.anchored = true;
      channel.scale = 0;
      channel.start = sorted.empty() ? NAN : sorted.front();
      return;
    }
    if (infers(i, "none")) find_support(channel, columns_[i], sorted);
    if (is_category(i)) {
      channel.lower = 0;
      channel.upper = static_cast<double>(data_.reading.categories[i].size() - 1);
      channel.step = 1;
    }
    overrules_[i].apply(channel);
    const auto is_outside = [&](double x) { return x < channel.lower || x > channel.upper; };
    std::vector<double>& values = columns_[i].values;
    const Index outside = std::ranges::count_if(values, is_outside);
    if (outside > 0) {
      result_.notes.push_back(message(channel.name, " lies outside the bounds that samples keep ",
                                      outside == 1 ? "once" : message(outside, " times")));
      // A few are mistakes. More lie past a bound that the user gave, and pile up on it.
      const bool mistakes = outside <= allowed_exceptions(std::ssize(values));
      for (double& x : values) x = mistakes && is_outside(x) ? NAN : std::clamp(x, channel.lower, channel.upper);
    }
    if (channel.fixed || outside > 0) sorted_[i] = columns_[i].sorted(/*once_a_path=*/channel.fixed);
    require(!sorted_[i].empty(), "the rules of channel '", channel.name, "' leave it no values");
  }

  void choose_root_form(Index i) {
    Channel& channel = channels_[i];
    if (transform_ != Transform::kAuto) {
      channel.warp = transform_ == Transform::kLog || transform_ == Transform::kLogRelative ? Warp::kLog : Warp::kNone;
      channel.anchored = transform_ == Transform::kRelative || transform_ == Transform::kLogRelative;
      for (const double value : columns_[i].values)
        require(!(channel.warp == Warp::kLog && value <= 0), "channel '", channel.name, "' has the value ", value,
                ", which has no logarithm");
      return;
    }
    // Jumps come first, since one of them can hide that a series wanders.
    std::vector<Index> jumps;
    if (infers(i, "outliers") && windows()) {
      const Channel form{.warp =
                             channel.lower >= 0 && sorted_[i][sorted_[i].size() / 100] > 0 ? Warp::kLog : Warp::kNone};
      Observations warped = columns_[i];
      for (double& value : warped.values) value = form.warped(value);
      jumps = find_jumps(channel, warped);
    }
    choose_form(channel, columns_[i], sorted_[i], windows());
    if (!channel.anchored) channel.outlying_move = HUGE_VAL;
    for (Index& place : jumps)
      place = data_.first_rows[paths_[place / columns_[i].points]] + place % columns_[i].points + 1;
    if (channel.anchored && !jumps.empty()) {
      result_.notes.push_back(message(channel.name, " jumps far more than anywhere else at row ", join(jumps),
                                      " of its series, as at a stock split or a typing error, and training leaves that "
                                      "move out; keep it with --rule '",
                                      channel.name, ":outliers=keep'"));
    }
  }

  // Gives the gaps.
  Observations choose_related_form(Index i) {
    // Over a narrower range, differences keep the grid and lose nothing.
    constexpr double kRatioRange = 1.5;
    Channel& channel = channels_[i];
    if (channel.relation == Relation::kCopy) {
      channel.scale = 0;
      return {};
    }
    const Channel& root = root_of(channels_, i);
    channel.by_ratio =
        root.warp == Warp::kLog && channel.lower >= 0 && sorted_[i].back() > kRatioRange * sorted_[i].front();
    Observations gaps = columns_[i];
    std::vector<double> row(channels_.size());
    for (std::size_t place = 0; place < gaps.values.size(); ++place) {
      row[i] = gaps.values[place];
      for (const Index other : channel.others) row[other] = columns_[other].values[place];
      gaps.values[place] = own_value(channels_, i, row);
    }
    if (Channel limits; infers(i, "outliers") && take_out_outliers(limits, gaps) > 0)
      channel.outlying_gap = std::min(limits.outliers_above, std::abs(limits.outliers_below));
    const std::vector<double> sorted = gaps.sorted(channel.fixed);
    require(!sorted.empty(), "channel '", channel.name, "' is never seen together with those that its rules name");
    choose_form(channel, gaps, sorted, windows());
    return gaps;
  }

  void finish(Index i, const Observations& own) {
    Channel& channel = channels_[i];
    const bool may_stick = channel.anchored && infers(i, "sticky");
    const Index labels = std::ssize(data_.label_names);
    channel.anchored = channel.anchored || data_.context > 0;
    if (channel.scale == 0) return;
    RunningMoments starts;
    for (Index path = 0; path < own.paths(); ++path) starts.add(own.path(path).front());
    channel.start = starts.mean();
    fit_scaling(channel, own, labels, data_.context, may_stick);
    if (!channel.anchored || data_.context > 0 || (starts.count() > 1 && starts.deviation() == 0)) return;

    const auto offer = [&](Index label, double value) {
      if (!(value >= std::max(channel.least(), channel.outliers_below) &&
            value <= std::min(channel.upper, channel.outliers_above)))
        return;
      channel.start = value;
      if (!channel.by_label.empty()) channel.by_label[label].start = value;
    };
    for (Index place = 0; place < std::ssize(own.values); ++place)
      offer(own.label(place / own.points), own.values[place]);
    for (Index label = 0; !data_.last_values.empty() && label < std::max<Index>(1, labels); ++label)
      offer(label, data_.last_values[label * data_.channel_count() + i]);
  }

  const Dataset& data_;
  Transform transform_;
  std::vector<Index> paths_;
  std::vector<Index> labels_;
  std::vector<Observations> columns_;
  std::vector<std::vector<double>> sorted_;
  std::vector<Overrules> overrules_;
  Description result_;
  std::vector<Channel>& channels_;
};

}  // namespace

Description describe(const Dataset& data, const Split& split, Transform transform,
                     const std::vector<std::string>& overrules) {
  require(!split.train.empty(), "there are no training paths to describe");
  std::vector<bool> wandering(data.channels.size());
  Description result = Describer(data, split, transform, overrules).channels(wandering);
  result.labels = data.label_names;
  result.label_shares = label_shares(data, split.train);
  result.conditioning = Conditioning::fit(result.channels, data, split.train, wandering);
  result.law = fit_law(result, data, split.train);
  result.reading = data.reading;
  result.overrules = overrules;
  result.fingerprint = fingerprint(data, split);
  return result;
}

}  // namespace fusde

#include <fusde/gan/encoded_paths.hpp>
#include <fusde/gan/running_moments.hpp>

#include "support/checks.hpp"
#include "support/ruled_table.hpp"

namespace fusde {
namespace {

Description described(const Dataset& data, const std::vector<std::string>& overrules = {}) {
  return describe(data, split_dataset(data), Transform::kAuto, overrules);
}

// Without the numbers that are fitted, which any row moves a little.
std::string form_of(const Channel& channel) {
  return message(channel.name, ": ", static_cast<int>(channel.warp), channel.anchored, channel.fixed, channel.scale > 0,
                 static_cast<int>(channel.direction), static_cast<int>(channel.relation), join(channel.others), ' ',
                 channel.lower > 0 && channel.lower <= std::max(channel.step, 1e-30) ? 0 : channel.lower, ' ',
                 channel.upper, ' ', channel.step, ' ', channel.stickiness > 0);
}

TEST(Description, SaysEachPlantedRule) {
  const RuledTable table(1);
  const Description description = described(table.windows());
  const std::vector<std::string> expected{"any number",
                                          "equal to free",
                                          "at least 0; multiples of 0.1",
                                          message("at most ", table.cap),
                                          "at least 0; whole numbers",
                                          "at least 0; at most 1; whole numbers",
                                          "positive",
                                          "always 7.3",
                                          "whole numbers; fixed within a path",
                                          "never falling",
                                          "multiples of 0.25; often stays",
                                          "follows close",
                                          "never below open and close",
                                          "never above open and close",
                                          "ratio to a start"};
  for (Index i = 0; i < std::ssize(expected); ++i) {
    const std::string words = describe_in_words(description, i);
    EXPECT_NE(words.find(expected[i]), std::string::npos) << table.columns[i].first << ": " << words;
  }
  EXPECT_EQ(description.channels.back().start, table.columns.back().second.back());
  EXPECT_TRUE(description.notes.empty());
  EXPECT_TRUE(description.needs_float64());
  EXPECT_TRUE(rules_broken_by(description, table.windows()).empty());
  EXPECT_EQ(to_json_text(description_from_json(to_json_text(description))), to_json_text(description));
}

TEST(Description, FindsNoRulesWhereThereAreNone) {
  for (Seed seed = 0; seed < 40; ++seed) {
    std::vector<std::pair<std::string, Numbers>> columns;
    const Index rows = 240 << seed % 5;
    const Numbers shared = autoregression(split_seed(seed, 99), rows, 0.9);
    for (Seed i = 0; i < 6; ++i) {
      Numbers values = autoregression(split_seed(seed, i), rows, std::array{0.0, 0.5, 0.9}.at(i % 3));
      const double size = std::pow(10, 4 * uniform_draw(seed, i) - 2);
      const double offset = uniform_draw(~seed, i) - 0.5;
      for (Index row = 0; row < rows; ++row) values[row] = size * (offset + shared[row] / 2 + std::sinh(values[row]));
      columns.emplace_back(message('x', i), values);
    }
    const Description description = described(windows_of(columns));
    for (Index i = 0; i < 6; ++i) EXPECT_EQ(describe_in_words(description, i), "any number") << seed;
    EXPECT_EQ(description.law.variables(), 0);
  }
}

TEST(Description, OneOddRowChangesNoChannel) {
  const std::vector<std::pair<std::string, double (*)(double)>> mistakes{
      {"volume", [](double) { return 0.0; }},      {"volume", [](double x) { return -x; }},
      {"free", [](double x) { return 1e6 * x; }},  {"twin", [](double x) { return x + 1; }},
      {"count", [](double x) { return x + 0.5; }}, {"count", [](double) { return -1.0; }},
      {"humidity", [](double) { return 180.0; }},  {"flag", [](double) { return 2.0; }},
      {"constant", [](double) { return 73.0; }},   {"age", [](double x) { return x + 1; }},
      {"close", [](double) { return 0.0; }},       {"close", [](double x) { return 10 * x; }},
      {"high", [](double x) { return 0.9 * x; }},  {"total", [](double x) { return x - 5; }}};
  const RuledTable clean(2);
  const Description expected = described(clean.windows());
  for (const auto& [name, mistake] : mistakes) {
    RuledTable table = clean;
    table.column(name)[1205] = mistake(table.column(name)[1205]);
    const Description description = described(table.windows());
    for (std::size_t i = 0; i < expected.channels.size(); ++i) {
      EXPECT_EQ(form_of(description.channels[i]), form_of(expected.channels[i]))
          << name << " is " << table.column(name)[1205];
      EXPECT_NEAR(description.channels[i].scale, expected.channels[i].scale, 0.1 * expected.channels[i].scale)
          << name << " spoils " << expected.channels[i].name;
    }
  }
}

TEST(Description, ASplitIsNotedAndLeftOutOfTraining) {
  Numbers prices = mapped(autoregression(3, 3600, 1), [](double x) { return 100 * std::exp(0.01 * x); });
  const double scale = described(windows_of({{"price", prices}})).channels[0].scale;
  for (double& price : std::span(prices).subspan(1205)) price /= 2;
  const Dataset data = windows_of({{"price", prices}});
  const Description description = described(data);
  EXPECT_NEAR(description.channels[0].scale / scale, 1, 0.01);
  EXPECT_EQ(description.channels[0].start, prices.back());
  EXPECT_NE(description.notes.at(0).find("row 1206"), std::string::npos);
  EXPECT_GT(std::ranges::min(EncodedPaths(description, data, std::array<Index, 1>{100}, 0).thinned_to(12).values), -5);
  EXPECT_TRUE(described(data, {"price:outliers=keep"}).notes.empty());
}

TEST(Description, SeesNoHeldOutRow) {
  const Dataset data = RuledTable(4).windows();
  const Split split = split_dataset(data);
  Dataset changed = data;
  for (const auto* part : {&split.validation, &split.test}) {
    for (const Index path : *part) std::fill_n(&changed.at(path, 0, 0), data.path_size(), -123.456);
  }
  Description other = describe(changed, split);
  const Description description = describe(data, split);
  EXPECT_NE(std::exchange(other.fingerprint, description.fingerprint), description.fingerprint);
  EXPECT_EQ(to_json_text(other), to_json_text(description));
}

TEST(Description, TheUserOverrulesIt) {
  const Dataset data = RuledTable(5).windows();
  const Description description = described(data, {"COUNT:none", "free:max=1e5", "rain:step=none", "age:fixed=no",
                                                   "twin:copy=none", "tick:sticky=no", "volume:above=flag"});
  EXPECT_EQ(describe_in_words(description, 4), "any number");
  EXPECT_EQ(description.channels[0].upper, 1e5);
  EXPECT_EQ(describe_in_words(description, 2), "at least 0");
  EXPECT_FALSE(description.channels[8].fixed);
  EXPECT_NE(description.channels[1].relation, Relation::kCopy);
  EXPECT_EQ(description.channels[10].stickiness, 0);
  EXPECT_EQ(description.channels[6].others, std::vector<Index>{5});
  for (const auto& [cause, rule] : {std::pair{"the channels are", "absent:none"},
                                    {"CHANNEL:RULE=VALUE", "free"},
                                    {"unknown rule", "free:cap=1"},
                                    {"a number or 'none'", "free:max=high"},
                                    {"no values", "flag:min=2"},
                                    {"circle", "free:above=free"}})
    EXPECT_TRUE(fails_with(cause, [&, rule = rule] { described(data, {rule}); }));
}

TEST(Description, GivesEachLabelItsOwnLevelOrLastPrice) {
  const auto labelled = [](double memory) {
    std::vector<Series> series;
    for (const Index label : {0, 1})
      series.push_back({mapped(autoregression(label, 2400, memory),
                               [&](double x) { return (label == 0 ? 8 : 1520) * std::exp(0.01 * x); }),
                        label});
    return std::pair(described(cut_windows(series, {"x"}, {"small", "large"}, 12, 12).data).channels[0], series);
  };
  const auto [price, series] = labelled(1);
  EXPECT_TRUE(price.anchored);
  for (const Index label : {0, 1}) EXPECT_EQ(price.scaling(label).start, series[label].values.back());
  const Channel level = labelled(0.8).first;
  EXPECT_FALSE(level.anchored);
  EXPECT_NEAR(level.scaling(0).shift, level.warped(8), 0.01);
  EXPECT_NEAR(level.scaling(1).shift, level.warped(1520), 0.01);
}

TEST(Bands, GiveEachRepeatedValueItsShare) {
  Numbers values = mapped(autoregression(6, 20'000, 0), [](double x) { return x < 0.5 ? 0 : x < 1 ? 2 : 2 + x; });
  std::ranges::sort(values);
  const Bands bands = Bands::fit(values, 0, 0, HUGE_VAL);
  EXPECT_TRUE(bands.valid());
  EXPECT_NEAR(bands.band_of(2).first, 0.5, 0.03);
  EXPECT_NEAR(bands.band_of(2).second, 1, 0.03);
  EXPECT_EQ(bands(-30), 0);
  EXPECT_NEAR(bands(2), 4, 0.2);
  EXPECT_NEAR(bands.middle_of(bands(2.5)), 2.5, 1e-9);
}

// Independent draws within the bands would have moves twice as long.
TEST(EncodedPaths, AFlagBecomesTheSmoothPathThatItCameFrom) {
  const Dataset data =
      windows_of({{"flag", mapped(autoregression(7, 24'000, 0.95), [](double x) { return x > 0.3 ? 1 : 0; })}}, 24);
  const Description description = described(data);
  const Channel& channel = description.channels[0];
  const Dataset encoded =
      EncodedPaths(description, data, evenly_spaced(data.paths(), data.paths()), 1).thinned_to(24'000);
  RunningMoments levels;
  RunningMoments moves;
  for (std::size_t i = 0; i < encoded.values.size(); ++i) {
    const double level = channel.shift + channel.scale * encoded.values[i];
    ASSERT_EQ(channel.bands(level), data.values[i]);
    levels.add(level);
    if (i % 24 > 0) moves.add(channel.scale * (encoded.values[i] - encoded.values[i - 1]));
  }
  EXPECT_NEAR(levels.deviation(), 1, 0.1);
  EXPECT_NEAR(moves.deviation(), std::sqrt(2 * 0.05), 0.04);
}

TEST(EncodedPaths, OverlappingWindowsShareTheirRows) {
  const Series series{mapped(autoregression(8, 2000, 1), [](double x) { return 1e9 + x; })};
  const Dataset data = cut_windows({&series, 1}, {"x"}, {}, 16, 1).data;
  const Description description = described(data);
  const EncodedPaths encoded(description, data, evenly_spaced(data.paths(), data.paths()), 0);
  EXPECT_EQ(encoded.rows().values.size(), 2000);
  const Channel& channel = description.channels[0];
  EXPECT_NEAR(channel.scale * encoded.subset(std::array<Index, 1>{700}).at(0, 9, 0),
              channel.warped(series.values[709]) - channel.warped(series.values[700]), 1e-4 * channel.scale);
}

}  // namespace
}  // namespace fusde

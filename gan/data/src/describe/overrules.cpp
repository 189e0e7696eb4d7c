// Reads rules that the user gives, as CHANNEL:none or CHANNEL:RULE=VALUE.
#include <charconv>

#include <fusde/core/names.hpp>
#include <fusde/gan/table/text.hpp>

#include "observations.hpp"

namespace fusde {
namespace {

constexpr std::array<std::string_view, 11> kRuleNames{"none",   "min",      "max",  "step",  "fixed", "direction",
                                                      "sticky", "outliers", "copy", "above", "below"};

Index channel_named(const std::vector<std::string>& names, std::string_view name) {
  auto found = std::ranges::find(names, name);
  if (found == names.end())
    found = std::ranges::find_if(names, [&](const std::string& own) { return same_name(own, name); });
  require(found != names.end(), "a rule names the channel '", name, "', and the channels are ", join(names));
  return found - names.begin();
}

double number_or(const std::string& text, double none) {
  if (text == "none") return none;
  double value = NAN;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), value).ptr;
  require(end == text.data() + text.size() && std::isfinite(value), "a rule takes a number or 'none', not '", text,
          "'");
  return value;
}

}  // namespace

Overrules::Overrules(const std::vector<std::string>& all, const Dataset& data, Index channel) : names_(data.channels) {
  for (const std::string& text : all) {
    const std::size_t equals = text.ends_with(":none") ? text.size() : text.rfind('=');
    const std::size_t colon = text.rfind(':', equals);
    require(equals != std::string::npos && colon != std::string::npos, "write the rule '", text,
            "' as CHANNEL:RULE=VALUE, such as humidity:max=100, or as CHANNEL:none");
    const std::string key = text.substr(colon + 1, equals - colon - 1);
    parse_name<int>("rule", kRuleNames, key);
    if (channel_named(names_, text.substr(0, colon)) == channel)
      given_.emplace_back(key, text.substr(std::min(equals + 1, text.size())));
  }
}

bool Overrules::leaves(std::string_view key) const {
  return std::ranges::none_of(given_, [&](const auto& rule) { return rule.first == key || rule.first == "none"; });
}

bool Overrules::leaves_relations() const { return leaves("copy") && leaves("above") && leaves("below"); }

void Overrules::apply(Channel& channel) const {
  for (const auto& [key, value] : given_) {
    if (key == "min") channel.lower = number_or(value, -HUGE_VAL);
    if (key == "max") channel.upper = number_or(value, HUGE_VAL);
    if (key == "min" || key == "max") channel.sign_by_chance = false;
    if (key == "step") channel.step = number_or(value, 0);
    if (key == "fixed")
      channel.fixed = parse_name<int>("answer", std::array<std::string_view, 2>{"no", "yes"}, value) == 1;
    if (key == "direction") channel.direction = parse_name<Direction>("direction", kDirectionNames, value);
    if (key == "sticky") require(value == "no", "the rule 'sticky' takes only 'no'");
    if (key == "outliers") require(value == "keep", "the rule 'outliers' takes only 'keep'");
    if ((key != "copy" && key != "above" && key != "below") || value == "none") continue;
    const auto relation = parse_name<Relation>("rule", kRelationNames, key);
    require(channel.others.empty() || (relation == channel.relation && relation != Relation::kCopy), "channel '",
            channel.name, "' can be a copy, above others or below others, but only one of these");
    channel.relation = relation;
    channel.others.push_back(channel_named(names_, value));
  }
  require(channel.lower < channel.upper && channel.step >= 0, "the rules of channel '", channel.name,
          "' leave it no values");
}

}  // namespace fusde

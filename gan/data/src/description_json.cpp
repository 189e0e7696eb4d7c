// A description as JSON, which docs/formats.md specifies.
#include <nlohmann/json.hpp>

#include <fusde/core/names.hpp>
#include <fusde/gan/description.hpp>

namespace fusde {
namespace {

using Json = nlohmann::json;

// Each type's keys, for writing and for reading.
#define FUSDE_KEY(name) visit(#name, self.name)
#define FUSDE_NAMED_KEY(name, names) visit(#name, self.name, names)

template <class Visit>
void keys(Bands& self, const Visit& visit) {
  FUSDE_KEY(levels), FUSDE_KEY(values);
}
template <class Visit>
void keys(Scaling& self, const Visit& visit) {
  FUSDE_KEY(shift), FUSDE_KEY(scale), FUSDE_KEY(start);
}
template <class Visit>
void keys(Channel& self, const Visit& visit) {
  FUSDE_KEY(name), FUSDE_NAMED_KEY(warp, kWarpNames), FUSDE_KEY(knee), FUSDE_KEY(anchored), FUSDE_KEY(shift),
      FUSDE_KEY(scale), FUSDE_KEY(start), FUSDE_KEY(bands), FUSDE_KEY(by_label), FUSDE_KEY(stickiness),
      FUSDE_KEY(lower), FUSDE_KEY(upper), FUSDE_KEY(sign_by_chance), FUSDE_KEY(step), FUSDE_KEY(fixed),
      FUSDE_NAMED_KEY(direction, kDirectionNames), FUSDE_NAMED_KEY(relation, kRelationNames), FUSDE_KEY(others),
      FUSDE_KEY(by_ratio), FUSDE_KEY(strict), FUSDE_KEY(outliers_below), FUSDE_KEY(outliers_above),
      FUSDE_KEY(outlying_move), FUSDE_KEY(outlying_gap);
}
template <class Visit>
void keys(Conditioning& self, const Visit& visit) {
  FUSDE_KEY(names), FUSDE_KEY(context), FUSDE_KEY(shifts), FUSDE_KEY(gains), FUSDE_KEY(ranges);
}
template <class Visit>
void keys(PathLaw& self, const Visit& visit) {
  FUSDE_KEY(marginals), FUSDE_KEY(root), FUSDE_KEY(steps), FUSDE_KEY(has_lengths);
}
template <class Visit>
void keys(TableOptions& self, const Visit& visit) {
  FUSDE_KEY(channels), FUSDE_KEY(time), FUSDE_KEY(labels), FUSDE_KEY(id), FUSDE_KEY(conditions), FUSDE_KEY(window),
      FUSDE_KEY(stride), FUSDE_KEY(context), FUSDE_NAMED_KEY(clock, kRowClockNames), FUSDE_KEY(missing),
      FUSDE_NAMED_KEY(date_order, kDateOrderNames), FUSDE_KEY(split_at), FUSDE_KEY(gap_texts);
}
template <class Visit>
void keys(Reading& self, const Visit& visit) {
  FUSDE_KEY(options), FUSDE_KEY(categories);
}
template <class Visit>
void keys(Description& self, const Visit& visit) {
  FUSDE_KEY(channels), FUSDE_KEY(labels), FUSDE_KEY(label_shares), FUSDE_KEY(conditioning), FUSDE_KEY(law),
      FUSDE_KEY(reading), FUSDE_KEY(overrules), FUSDE_KEY(fingerprint);
}

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_same_v<T, std::string> || std::is_same_v<T, std::array<double, 2>>;

template <class T>
Json written(T& value) {
  Json json;
  if constexpr (Plain<T>) {
    json = value;
  } else if constexpr (requires { value.has_value(); }) {
    if (value) json = written(*value);
  } else if constexpr (requires { value.emplace_back(); }) {
    json = Json::array();
    for (auto& item : value) json.push_back(written(item));
  } else {
    keys(value, [&](const char* key, auto& member, const auto&... names) {
      if constexpr (sizeof...(names) > 0) {
        json[key] = name_of(names..., member);
      } else {
        json[key] = written(member);
      }
    });
  }
  return json;
}

template <class T>
void read_into(T& value, const Json& json) {
  if constexpr (std::is_same_v<T, double>) {
    // JSON has no infinity, so a bound that is absent is null.
    if (!json.is_null() || std::isfinite(value)) json.get_to(value);
  } else if constexpr (Plain<T>) {
    json.get_to(value);
  } else if constexpr (requires { value.has_value(); }) {
    if (!json.is_null()) read_into(value.emplace(), json);
  } else if constexpr (requires { value.emplace_back(); }) {
    for (const Json& item : json.get_ref<const Json::array_t&>()) read_into(value.emplace_back(), item);
  } else {
    keys(value, [&]<class Member>(const char* key, Member& member, const auto&... names) {
      if constexpr (sizeof...(names) > 0) {
        member = parse_name<Member>(key, names..., json.at(key).template get<std::string>());
      } else {
        read_into(member, json.at(key));
      }
    });
  }
}

}  // namespace

std::string to_json_text(const Description& description) {
  Description copy = description;
  return written(copy).dump();
}

Description description_from_json(std::string_view text) try {
  Description description;
  read_into(description, Json::parse(text));
  description.check();
  return description;
} catch (const Json::exception& error) {
  throw std::invalid_argument(message("the model's config is malformed: ", error.what()));
}

}  // namespace fusde

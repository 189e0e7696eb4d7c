// Random bytes seldom get past a model's checksum and its JSON, so here they choose edits of a sound config.
#pragma once

#include <cstdint>
#include <span>

#include <nlohmann/json.hpp>

#include <fusde/gan/file_format.hpp>
#include <fusde/gan/model.hpp>
#include <fusde/kernels/devices.hpp>

namespace fusde {

inline void add_places(const nlohmann::json& value, const nlohmann::json::json_pointer& place,
                       std::vector<nlohmann::json::json_pointer>& places) {
  if (!place.empty()) places.push_back(place);
  if (!value.is_structured()) return;
  for (const auto& item : value.items()) {
    // The knots of a polyline are all alike, and would be most of the places.
    if (value.is_object() || !item.value().is_number() || item.key().size() == 1)
      add_places(item.value(), place / item.key(), places);
  }
}

/// Each four bytes choose a place, and remove it, give it an odd value or give it another place's.
inline Safetensors with_edited_config(Safetensors content, std::span<const std::uint8_t> choices) {
  static const auto odd = nlohmann::json::parse(
      R"([null, true, false, 0, 1, 2, -1, 0.5, 300, 1e-300, 1e300, -1e300, 9223372036854775807, "", "log", "bands",
          "softplus", "copy", "above", "follows", "rising", [], [0], [0, 0], [[]], {}])");
  auto config = nlohmann::json::parse(content.metadata.at("config"));
  for (; choices.size() >= 4 && !config.empty(); choices = choices.subspan(4)) {
    std::vector<nlohmann::json::json_pointer> places;
    add_places(config, nlohmann::json::json_pointer(), places);
    const auto& place = places[(choices[0] + 256U * choices[1]) % places.size()];
    nlohmann::json& parent = config[place.parent_pointer()];
    if (choices[2] % 4 == 0) {
      parent.is_object() ? static_cast<void>(parent.erase(place.back())) : parent.erase(std::stoul(place.back()));
    } else {
      config[place] =
          nlohmann::json(choices[2] % 4 == 1 ? config[places[(choices[2] * 256U + choices[3]) % places.size()]]
                                             : odd[choices[3] % odd.size()]);
    }
  }
  content.metadata["config"] = config.dump();
  seal(content);
  return content;
}

/// Returns whether the model opens and samples. Anything but a refusal passes through.
inline bool opens_and_samples(const Safetensors& content) try {
  const Model model = Model::from_content(content, cpu_device());
  for (Index i = 0; i < std::ssize(model.channels); ++i) describe_in_words(model, i);
  model.sample({0, 3}, {});
  return true;
} catch (const std::invalid_argument&) {
  return false;
} catch (const NumericalError&) {
  return false;
}

}  // namespace fusde

#pragma once

#include <string>

#include <fusde/core/error.hpp>
#include <fusde/core/safetensors.hpp>

namespace fusde {

template <class Map>
const typename Map::mapped_type& entry(const Map& map, const std::string& key) {
  require(map.contains(key), "the file is incomplete: it has no '", key, "'");
  return map.at(key);
}

/// Returns the file's version.
inline int check_format(const Safetensors& content, const std::string& format, int newest) {
  const auto found = content.metadata.find("format");
  require(found != content.metadata.end() && found->second == format, "not a ", format, " file",
          found == content.metadata.end() ? "" : ", but a " + found->second + " file");
  const std::string& stated = entry(content.metadata, "format_version");
  for (int version = 1; version <= newest; ++version) {
    if (stated == std::to_string(version)) return version;
  }
  throw std::invalid_argument(
      message("the file has format version ", stated, ", and this release reads up to ", newest, "; upgrade fusde"));
}

}  // namespace fusde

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

inline void check_format(const Safetensors& content, const std::string& format, int version) {
  const auto found = content.metadata.find("format");
  require(found != content.metadata.end() && found->second == format, "not a ", format, " file",
          found == content.metadata.end() ? "" : ", but a " + found->second + " file");
  const std::string& stated = entry(content.metadata, "format_version");
  require(stated == std::to_string(version), "the file has format version ", stated, ", and this release reads up to ",
          version, "; upgrade fusde");
}

}  // namespace fusde

// What model and checkpoint files have in common.
#pragma once

#include <string>

#include <fusde/core/error.hpp>
#include <fusde/core/safetensors.hpp>

namespace fusde {

struct FileFormat {
  const char* name;
  int newest;
  int first_with_checksum;
};

template <class Map>
const typename Map::mapped_type& entry(const Map& map, const std::string& key) {
  require(map.contains(key), "the file is incomplete: it has no '", key, "'");
  return map.at(key);
}

/// Sets the metadata's checksum to that of everything else.
void seal(Safetensors& content);

/// Returns the file's version. Throws if it is of another format, newer or damaged.
int check_format(const Safetensors& content, const FileFormat& format);

}  // namespace fusde

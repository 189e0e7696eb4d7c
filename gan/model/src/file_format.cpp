#include <fusde/gan/file_format.hpp>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace fusde {
namespace {

constexpr const char* kChecksumKey = "checksum";

std::string checksum_of(const Safetensors& content) {
  XXH64_state_t state;
  XXH64_reset(&state, 0);
  const auto add_text = [&](const std::string& text) { XXH64_update(&state, text.c_str(), text.size() + 1); };
  for (const auto& [key, value] : content.metadata) {
    if (key == kChecksumKey) continue;
    add_text(key);
    add_text(value);
  }
  for (const auto& [name, array] : content.arrays) {
    add_text(name);
    add_text(message(array.shape()));
    XXH64_update(&state, array.bytes().data(), array.bytes().size());
  }
  return std::to_string(XXH64_digest(&state));
}

}  // namespace

void seal(Safetensors& content) { content.metadata[kChecksumKey] = checksum_of(content); }

int check_format(const Safetensors& content, const FileFormat& format) {
  const auto found = content.metadata.find("format");
  require(found != content.metadata.end() && found->second == format.name, "not a ", format.name, " file",
          found == content.metadata.end() ? "" : ", but a " + found->second + " file");
  const std::string& stated = entry(content.metadata, "format_version");
  int version = 1;
  while (version <= format.newest && stated != std::to_string(version)) ++version;
  require(version <= format.newest, "the file has format version ", stated, ", and this release reads up to ",
          format.newest, "; upgrade fusde");
  if (version >= format.first_with_checksum || content.metadata.contains(kChecksumKey)) {
    require(entry(content.metadata, kChecksumKey) == checksum_of(content),
            "the file is damaged: its checksum does not match its content");
  }
  return version;
}

}  // namespace fusde

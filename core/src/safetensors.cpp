#include <fusde/core/safetensors.hpp>

#include <algorithm>
#include <cstdint>
#include <tuple>

#include <nlohmann/json.hpp>

#include <fusde/core/error.hpp>
#include <fusde/core/file.hpp>

#include "header_json.hpp"

namespace fusde {
namespace {

constexpr std::size_t kMaxHeaderBytes = 100'000'000;  // the format's own limit
constexpr const char* kMetadataKey = "__metadata__";

struct Entry {
  std::size_t begin;
  std::size_t end;
  std::string name;
  Shape shape;
  DType dtype;
};

Entry parse_entry(const std::string& name, const nlohmann::json& json) {
  const auto type = json.at("dtype").get<std::string>();
  require(type == "F32" || type == "F64", "tensor '", name, "' is ", type, "; only F32 and F64 can be read");
  const auto extents = json.at("shape").get<std::vector<Index>>();
  const nlohmann::json& offsets = json.at("data_offsets");
  return {offsets.at(0).get<std::size_t>(), offsets.at(1).get<std::size_t>(), name,
          Shape(extents.begin(), extents.end()), type == "F32" ? DType::kFloat32 : DType::kFloat64};
}

Safetensors read_content(InputFile& file, const nlohmann::json& header) {
  require(header.is_object(), "not a safetensors file: the header is not an object");
  Safetensors content;
  std::vector<Entry> entries;
  for (const auto& item : header.items()) {
    if (item.key() == kMetadataKey) {
      item.value().get_to(content.metadata);
    } else {
      entries.push_back(parse_entry(item.key(), item.value()));
    }
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::tie(entry.begin, entry.end); });
  std::size_t position = 0;
  for (const Entry& entry : entries) {
    const auto bytes = static_cast<std::size_t>(entry.shape.count() * size_of(entry.dtype));
    require(entry.begin == position && entry.end == position + bytes, "the offsets of tensor '", entry.name,
            "' do not agree with its shape and its neighbours");
    require(bytes <= file.remaining(), "the file is truncated, in tensor '", entry.name, "'");
    file.read(content.arrays.try_emplace(entry.name, entry.shape, entry.dtype).first->second.bytes());
    position = entry.end;
  }
  require(file.remaining() == 0, file.remaining(), " bytes follow the last tensor");
  return content;
}

Safetensors read_whole(InputFile file) {
  const std::size_t header_bytes = file.read_length(8);
  if (header_bytes > kMaxHeaderBytes) file.fail("not a safetensors file");
  try {
    return read_content(file, parse_header_json(file.read_text(header_bytes)));
  } catch (const nlohmann::json::exception& error) {
    file.fail(message("the safetensors header is malformed: ", error.what()));
  } catch (const std::invalid_argument& error) {
    file.fail(error.what());
  }
}

}  // namespace

Safetensors read_safetensors(const std::filesystem::path& path) { return read_whole(InputFile(path)); }
Safetensors parse_safetensors(std::span<const std::byte> bytes) { return read_whole(InputFile(bytes)); }

void write_safetensors(const std::filesystem::path& path, const Safetensors& content) {
  nlohmann::json header = nlohmann::json::object();
  if (!content.metadata.empty()) header[kMetadataKey] = content.metadata;
  std::vector<std::span<const std::byte>> payload;
  std::size_t position = 0;
  // Wider elements go first, so that every tensor is aligned for readers that map the file.
  for (const DType dtype : {DType::kFloat64, DType::kFloat32}) {
    for (const auto& [name, array] : content.arrays) {
      if (array.dtype() != dtype) continue;
      payload.push_back(array.bytes());
      header[name] = {{"dtype", dtype == DType::kFloat32 ? "F32" : "F64"},
                      {"shape", static_cast<const std::vector<Index>&>(array.shape())},
                      {"data_offsets", {position, position + payload.back().size()}}};
      position += payload.back().size();
    }
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t header_bytes = text.size();

  OutputFile file(path);
  file.write(std::as_bytes(std::span(&header_bytes, 1)));
  file.write(text);
  for (const auto bytes : payload) file.write(bytes);
  file.commit();
}

}  // namespace fusde

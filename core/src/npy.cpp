#include <fusde/core/npy.hpp>

#include <algorithm>
#include <cstring>
#include <string_view>

#include <nlohmann/json.hpp>

#include <fusde/core/error.hpp>
#include <fusde/core/file.hpp>
#include <fusde/core/machine.hpp>

#include "header_json.hpp"

namespace fusde {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMaxDictBytes = 1 << 16;
constexpr Index kMaxNpyValues = Index{1} << 30;

// The header is a Python dict of strings, booleans and a tuple. A few respellings make it JSON.
nlohmann::json parse_header(std::string_view python) {
  std::string json;
  for (const char c : python) {
    if (c == ' ' || c == '\n') continue;
    if ((c == ')' || c == '}') && json.ends_with(',')) json.pop_back();
    const std::size_t respelling = std::string_view("'()TF").find(c);
    json += respelling == std::string_view::npos ? c : "\"[]tf"[respelling];
  }
  return parse_header_json(json);
}

Array from_column_major(const Array& stored) {
  const Shape& shape = stored.shape();
  const Index width = size_of(stored.dtype());
  Array result(shape, stored.dtype());
  const std::byte* from = stored.bytes().data();
  std::byte* to = result.bytes().data();
  for (Index i = 0, count = shape.count(); i < count; ++i) {
    Index rest = i;
    Index row_major = 0;
    for (const Index extent : shape) {
      row_major = row_major * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(to + row_major * width, from + i * width, width);
  }
  return result;
}

Array read_elements(InputFile& file, const nlohmann::json& header) {
  const nlohmann::json& descr = header.at("descr");
  if (descr != "<f4" && descr != "<f8" && descr != ">f4" && descr != ">f8") {
    file.fail(message("its elements are ", descr.dump(), "; save the array as float32 or float64"));
  }
  const auto type = descr.get<std::string>();
  const DType dtype = type[2] == '4' ? DType::kFloat32 : DType::kFloat64;
  const auto extents = header.at("shape").get<std::vector<Index>>();
  const Shape shape(extents.begin(), extents.end());
  const auto width = static_cast<std::size_t>(size_of(dtype));
  if (shape.count() * width != file.remaining()) {
    file.fail(
        message("shape ", shape, " needs ", shape.count() * width, " bytes, and the file has ", file.remaining()));
  }
  require(shape.count() <= kMaxNpyValues, "it has ", shape.count(), " values, and the limit is 2^30");
  require(file.remaining() <= available_bytes(), "it needs ", file.remaining() >> 20,
          " MiB of memory, and this process may have ", available_bytes() >> 20);
  Array array(shape, dtype);
  const std::span<std::byte> bytes = array.bytes();
  file.read(bytes);
  if (type[0] == '>') {
    for (std::size_t at = 0; at < bytes.size(); at += width) std::ranges::reverse(bytes.subspan(at, width));
  }
  if (header.at("fortran_order").get<bool>()) return from_column_major(array);
  return array;
}

}  // namespace

Array read_npy(const std::filesystem::path& path) {
  InputFile file(path);
  if (file.remaining() < kMagic.size() || file.read_text(kMagic.size()) != kMagic) file.fail("not a NumPy .npy file");
  const int major = static_cast<unsigned char>(file.read_text(2)[0]);
  if (major < 1 || major > 3) file.fail(message("unknown .npy version ", major));
  const std::size_t header_bytes = file.read_length(major == 1 ? 2 : 4);
  if (header_bytes > kMaxDictBytes) file.fail("the .npy header is longer than 64 KiB");
  try {
    return read_elements(file, parse_header(file.read_text(header_bytes)));
  } catch (const nlohmann::json::exception&) {
    file.fail("the .npy header is malformed");
  } catch (const std::invalid_argument& error) {
    file.fail(error.what());
  }
}

std::string npy_header(const Shape& shape, DType dtype) {
  std::string dict = message("{'descr': '<f", size_of(dtype), "', 'fortran_order': False, 'shape': (", join(shape),
                             shape.size() == 1 ? "," : "", "), }");
  // The format asks for elements that start on a multiple of 64 bytes, after a newline.
  dict.append(63 - (kMagic.size() + 4 + dict.size()) % 64, ' ');
  dict += '\n';
  return message(kMagic, '\1', '\0', static_cast<char>(dict.size() & 255), static_cast<char>(dict.size() >> 8), dict);
}

void write_npy(const std::filesystem::path& path, const Array& array) {
  OutputFile file(path);
  file.write(npy_header(array.shape(), array.dtype()));
  file.write(array.bytes());
  file.commit();
}

}  // namespace fusde

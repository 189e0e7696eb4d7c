#include "arrow_cells.hpp"

#include <cmath>
#include <cstring>
#include <limits>

#include <fusde/core/error.hpp>
#include <fusde/core/names.hpp>

namespace fusde {
namespace {

// Buffers need not be aligned.
template <class T>
T item(const void* buffer, Index position) {
  T value;
  std::memcpy(&value, static_cast<const char*>(buffer) + position * sizeof(T), sizeof(T));
  return value;
}

bool bit(const void* buffer, Index position) {
  return (item<std::uint8_t>(buffer, position / 8) >> position % 8 & 1) != 0;
}

bool is_null(const ArrowArray& array, Index row) {
  return array.null_count != 0 && array.buffers[0] != nullptr && !bit(array.buffers[0], array.offset + row);
}

double half_float(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double size = exponent == 31  ? (fraction == 0 ? HUGE_VAL : NAN)
                      : exponent == 0 ? std::ldexp(fraction, -24)
                                      : std::ldexp(1024 + fraction, exponent - 25);
  return bits >> 15 != 0 ? -size : size;
}

// Calls `use` with the cell in its own type.
template <class Use>
auto with_plain(char format, const ArrowArray& array, Index row, const Use& use) {
  const void* data = array.buffers[1];
  const Index at = array.offset + row;
  switch (format) {
    case 'b': return use(bit(data, at) ? 1 : 0);
    case 'c': return use(item<std::int8_t>(data, at));
    case 'C': return use(item<std::uint8_t>(data, at));
    case 's': return use(item<std::int16_t>(data, at));
    case 'S': return use(item<std::uint16_t>(data, at));
    case 'i': return use(item<std::int32_t>(data, at));
    case 'I': return use(item<std::uint32_t>(data, at));
    case 'l': return use(item<std::int64_t>(data, at));
    case 'L': return use(item<std::uint64_t>(data, at));
    case 'e': return use(half_float(item<std::uint16_t>(data, at)));
    case 'f': return use(item<float>(data, at));
    default: return use(item<double>(data, at));
  }
}

// A whole number in two's complement, least significant bytes first.
double wide_integer(const ArrowArray& array, Index row, int bytes) {
  const Index words = bytes / 4;
  const Index first = (array.offset + row) * words;
  double value = item<std::int32_t>(array.buffers[1], first + words - 1);
  for (Index word = words - 2; word >= 0; --word)
    value = value * 0x1p32 + item<std::uint32_t>(array.buffers[1], first + word);
  return value;
}

template <class Offset>
std::string_view between_offsets(const ArrowArray& array, Index at) {
  const auto* data = static_cast<const char*>(array.buffers[2]);
  return {data + item<Offset>(array.buffers[1], at), data + item<Offset>(array.buffers[1], at + 1)};
}

std::string_view string_at(std::string_view format, const ArrowArray& array, Index row) {
  const Index at = array.offset + row;
  if (format == "u" || format == "z") return between_offsets<std::int32_t>(array, at);
  if (format == "U" || format == "Z") return between_offsets<std::int64_t>(array, at);
  // A view is a length and either up to 12 bytes, or a prefix, a buffer's number and a position in it.
  const char* view = static_cast<const char*>(array.buffers[1]) + 16 * at;
  const auto length = static_cast<std::size_t>(item<std::int32_t>(view, 0));
  if (length <= 12) return {view + 4, length};
  return {static_cast<const char*>(array.buffers[2 + item<std::int32_t>(view, 2)]) + item<std::int32_t>(view, 3),
          length};
}

double ticks_in_second(char unit) { return unit == 's' ? 1 : unit == 'm' ? 1e3 : unit == 'u' ? 1e6 : 1e9; }

}  // namespace

ArrowType::ArrowType(const ArrowSchema& schema)
    : format_(schema.dictionary != nullptr ? schema.dictionary->format : schema.format),
      key_format_(schema.dictionary != nullptr ? schema.format[0] : '\0') {
  const auto is_any = [&](std::string_view letters) {
    return format_.size() == 1 && letters.find(format_) != std::string::npos;
  };
  if (is_any("bcCsSiIlLefg")) {
    kind_ = CellKind::kNumber;
    storage_ = format_[0];
  } else if (is_any("nuUzZ") || format_ == "vu" || format_ == "vz") {
    kind_ = CellKind::kGap;
  } else if (format_.starts_with("d:")) {  // d:precision,scale[,bits]
    const std::string rest(format_.substr(format_.find(',') + 1));
    kind_ = CellKind::kNumber;
    divisor_ = std::pow(10, std::stoi(rest));
    if (const std::size_t comma = rest.find(','); comma != std::string::npos)
      decimal_bytes_ = std::stoi(rest.substr(comma + 1)) / 8;
  } else if (format_.size() >= 3 && format_[0] == 't' &&
             format_[1] != 'i') {  // a date, timestamp, time or duration, and its unit
    const char type = format_[1];
    const char unit = format_[2];
    kind_ = type == 'd' || type == 's' ? CellKind::kDate : CellKind::kTimeOfDay;
    storage_ = unit == 'D' || (type == 't' && (unit == 's' || unit == 'm')) ? 'i' : 'l';
    divisor_ = unit == 'D' ? 1 : ticks_in_second(unit);
    // Text is how the library knows a time of day from a duration.
    if (type == 't') kind_ = CellKind::kGap;
  }
}

const ArrowArray* ArrowType::locate(const ArrowArray& array, Index& row) const {
  if (format_ == "n" || is_null(array, row)) return nullptr;
  if (key_format_ == 0) return &array;
  row = with_plain(key_format_, array, row, [](auto key) { return static_cast<Index>(key); });
  return is_null(*array.dictionary, row) ? nullptr : array.dictionary;
}

double ArrowType::value(const ArrowArray& array, Index row) const {
  const ArrowArray* holder = locate(array, row);
  if (holder == nullptr) return std::numeric_limits<double>::quiet_NaN();
  if (storage_ == 0) return wide_integer(*holder, row, decimal_bytes_) / divisor_;
  const double stored = with_plain(storage_, *holder, row, [](auto cell) { return static_cast<double>(cell); });
  return format_ == "tdD" ? stored * kDaySeconds : stored / divisor_;
}

void ArrowType::write_text(const ArrowArray& array, Index row, std::string& to) const {
  Index held_row = row;
  const ArrowArray* holder = locate(array, held_row);
  if (holder == nullptr) return;
  if (storage_ == 0 && kind_ == CellKind::kGap) {
    to += string_at(format_, *holder, held_row);
  } else if (kind_ == CellKind::kDate) {
    to += date_text(value(array, row));
  } else if (format_.starts_with("tt")) {
    const std::string moment = date_text(value(array, row));
    to += moment.find('T') == std::string::npos ? "00:00:00" : moment.substr(moment.find('T') + 1);
  } else if (storage_ == 'b') {
    to += value(array, row) != 0 ? "True" : "False";
  } else if (format_.size() == 1 && format_.find_first_of("efg") == std::string::npos) {
    to += with_plain(storage_, *holder, held_row, [](auto whole) { return std::to_string(whole); });  // ids pass 2^53
  } else if (const double number = value(array, row); !std::isnan(number)) {
    to += storage_ == 'f' ? shortest_text(static_cast<float>(number)) : shortest_text(number);
  }
}

}  // namespace fusde

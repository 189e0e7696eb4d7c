// The libFuzzer target for the reader that FUSDE_FUZZ names: npy, safetensors, model or table.
// scripts/fuzz builds it.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include <fusde/core/error.hpp>
#include <fusde/core/npy.hpp>
#include <fusde/core/safetensors.hpp>

#include "data_input.hpp"
#include "edited_model.hpp"
#include "summary.hpp"

// A reader may refuse its input. Any other exception, and any sanitizer's finding, is a fault.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* bytes, std::size_t size) try {
  using namespace fusde;
  static const char* const chosen = std::getenv("FUSDE_FUZZ");
  static const std::string reader = chosen != nullptr ? chosen : "table";
  static const int file = memfd_create("input", 0);
  static const std::string path = message("/proc/self/fd/", file);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes, size, 0) != static_cast<ssize_t>(size)) std::abort();
  if (reader == "npy") {
    read_npy(path);
  } else if (reader == "safetensors") {
    read_safetensors(path);
  } else if (reader == "model") {
    static const Safetensors sound = read_safetensors("tests/formats/model-v3.safetensors");
    opens_and_samples(with_edited_config(sound, std::span(bytes, std::min<std::size_t>(size, 32))));
  } else {
    cli::DataOptions options{.files = {path}};
    if (size % 2 == 0) options.table.window = 2;
    if (size % 3 == 0) options.table.clock = RowClock::kTime;
    if (size % 5 == 0) options.table.id = "site";
    if (size % 7 == 0) options.table.context = 2;
    if (size % 11 == 0) options.table.channels = {"site", "x"};
    if (size % 13 == 0) options.table.split_at = "2020";
    const LoadedData loaded = cli::load_data(options);
    cli::summary_json(loaded, describe(loaded.data, loaded.split));
  }
  return 0;
} catch (const fusde::FileError&) {
  return 0;
} catch (const std::invalid_argument&) {
  return 0;
}

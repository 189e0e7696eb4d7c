#include <cstdlib>
#include <filesystem>
#include <random>
#include <utility>

#include <dlfcn.h>
#include <platform.cuh>

#include <fusde/core/error.hpp>
#include <fusde/core/file.hpp>

namespace fusde::emulated {
namespace {

struct TemporaryFile {
  TemporaryFile() = default;
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { std::filesystem::remove(path); }

  std::filesystem::path path =
      std::filesystem::temp_directory_path() / message("fusde-kernel-", std::random_device()());
};

}  // namespace

std::shared_future<std::string> compile_kernel(std::string source, int /*architecture*/) {
  return std::async(std::launch::async, [source = std::move(source)] {
    const TemporaryFile text;
    const TemporaryFile library;
    write_file(text.path, source);
    const std::string command = message(FUSDE_HOST_COMPILER, " -std=c++20 -w -ffp-contract=off -fPIC -shared -x c++ ",
                                        text.path, " -o ", library.path);
    require<DeviceError>(std::system(command.c_str()) == 0, "could not run ", command);
    InputFile file(library.path);
    return file.read_text(file.remaining());
  });
}

void* load_kernel(const std::string& image, const char* name) {
  const TemporaryFile library;
  write_file(library.path, image);
  void* handle = dlopen(library.path.c_str(), RTLD_NOW);
  if (handle == nullptr) throw DeviceError(dlerror());
  return dlsym(handle, name);
}

}  // namespace fusde::emulated

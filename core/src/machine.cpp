#include <fusde/core/machine.hpp>

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <thread>

namespace fusde {
namespace {

// "max", -1 and a missing file all mean that there is no limit, and give NaN.
double limit_in(const std::filesystem::path& file, int skipped_numbers = 0) {
  std::ifstream stream(file);
  double value = NAN;
  for (int i = 0; i <= skipped_numbers; ++i) stream >> value;
  return stream && value > 0 ? value : NAN;
}

const ContainerLimits& own_limits() {
  static const ContainerLimits limits = container_limits();
  return limits;
}

}  // namespace

ContainerLimits container_limits(const std::filesystem::path& root) {
  ContainerLimits limits;
  const auto tighten = [&](const std::filesystem::path& group) {
    limits.cores = std::fmin(limits.cores, limit_in(group / "cpu.max") / limit_in(group / "cpu.max", 1));
    limits.cores =
        std::fmin(limits.cores, limit_in(group / "cpu.cfs_quota_us") / limit_in(group / "cpu.cfs_period_us"));
    for (const char* name : {"memory.max", "memory.limit_in_bytes"})
      limits.bytes = std::fmin(limits.bytes, limit_in(group / name));
  };
  // Each line is "id:controllers:path", with no controllers in version 2. A container often has its own group mounted
  // at the top, so that the folders further down do not exist.
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    std::filesystem::path group = root / "sys/fs/cgroup" / controllers;
    tighten(group);
    for (const std::filesystem::path& part : std::filesystem::path(path).relative_path()) tighten(group /= part);
  }
  return limits;
}

int available_cores() {
  double cores = std::thread::hardware_concurrency();
#ifdef __linux__
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::max(1.0, std::min(cores, std::ceil(own_limits().cores))));
}

std::size_t available_bytes() {
  double bytes = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0) bytes = std::min(bytes, static_cast<double>(limit.rlim_cur));
  return static_cast<std::size_t>(std::min(bytes, own_limits().bytes));
}

}  // namespace fusde

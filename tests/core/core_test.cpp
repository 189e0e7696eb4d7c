#include <atomic>
#include <cmath>
#include <numeric>

#include <fusde/core/error.hpp>
#include <fusde/core/file.hpp>
#include <fusde/core/machine.hpp>
#include <fusde/core/npy.hpp>
#include <fusde/core/philox.hpp>
#include <fusde/core/safetensors.hpp>
#include <fusde/core/thread_pool.hpp>
#include <fusde/kernels/devices.hpp>

#include "support/checks.hpp"

namespace fusde {
namespace {

// The known answers that Random123 publishes.
TEST(Philox, MatchesPublishedVectors) {
  EXPECT_EQ(philox(0, 0, 0), (PhiloxWords{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox(~0ULL, ~0ULL, ~0ULL), (PhiloxWords{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(philox(0x299f31d0a4093822, 0x85a308d3243f6a88, 0x0370734413198a2e),
            (PhiloxWords{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(ThreadPool, RunsEachTaskOnceAndRethrows) {
  ThreadPool pool(4);
  for (Index tasks = 0; tasks < 200; ++tasks) {
    std::vector<int> runs(tasks);
    pool.parallel_for(tasks, [&](Index task) { ++runs[task]; });
    ASSERT_EQ(runs, std::vector(tasks, 1));
  }
  EXPECT_TRUE(fails_with("task 7", [&] { pool.parallel_for(20, [](Index task) { require(task != 7, "task 7"); }); }));
  std::atomic<int> nested = 0;
  pool.parallel_for(5, [&](Index) { pool.parallel_for(5, [&](Index) { ++nested; }); });
  EXPECT_EQ(nested, 25);
}

TEST(MemoryPool, ReusesBlocksAndNamesWhatItCannotGet) {
  const DevicePtr device = cpu_device(1);
  for (int i = 0; i < 10; ++i) const Tensor tensor({1000}, DType::kFloat32, device);
  EXPECT_EQ(device->pool().usage().source_allocations, 1);
  EXPECT_EQ(device->pool().usage().live_bytes, 0);
  EXPECT_TRUE(fails_with("MiB more are needed", [&] { const Tensor huge({Index{1} << 44}, DType::kFloat32, device); }));
  EXPECT_TRUE(fails_with("2^48", [&] {
    const Tensor huge({Index{1} << 40, Index{1} << 40}, DType::kFloat32, device);
  }));
}

TEST(Devices, AMissingGpuIsAClearErrorAndAutoFallsBack) {
  EXPECT_TRUE(fails_with("auto, cpu, cuda", [] { open_device("gpu"); }));
  if (open_device("auto")->name() == "cuda") GTEST_SKIP() << "there is a GPU";
  EXPECT_TRUE(fails_with("no usable CUDA GPU", [] { open_device("cuda"); }));
}

TEST(ContainerLimits, AreTheTightestOfAGroupAndItsParents) {
  const Scratch root;
  EXPECT_EQ(container_limits(root / "").cores, HUGE_VAL);
  for (const char* folder : {"proc/self", "sys/fs/cgroup/pod/job", "sys/fs/cgroup/cpu,cpuacct"})
    std::filesystem::create_directories(root / folder);
  root.write("proc/self/cgroup", "0::/pod/job\n");
  root.write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/pod/memory.max", "max\n");
  root.write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/pod/job/memory.max", "4096\n");
  EXPECT_EQ(container_limits(root / "").cores, 2.5);
  EXPECT_EQ(container_limits(root / "").bytes, 4096);

  root.write("proc/self/cgroup", "4:cpu,cpuacct:/docker/unmounted\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(container_limits(root / "").cores, HUGE_VAL);
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(container_limits(root / "").cores, 0.5);
}

TEST(OutputFile, AppearsWholeOrLeavesTheOldFile) {
  const Scratch scratch;
  scratch.write("file", "old");
  OutputFile(scratch / "file").write("abandoned");
  EXPECT_EQ(scratch.names(), std::vector<std::string>{"file"});
  EXPECT_EQ(file_content(scratch / "file"), "old");
  write_file(scratch / "file", "new");
  EXPECT_EQ(file_content(scratch / "file"), "new");
}

std::string npy_file(const std::string& dict, const std::string& bytes) {
  return message("\x93NUMPY\1", '\0', static_cast<char>(dict.size()), '\0', dict, bytes);
}

TEST(Npy, ReadsEitherOrderAndEitherEndianness) {
  const Scratch scratch;
  std::string big_endian;
  for (const char second : {'\x00', '\x40', '\x80', '\xA0', '\xC0', '\xE0'})
    big_endian += std::string{'\x40', second, 0, 0};
  const Array array = read_npy(
      scratch.write("a.npy", npy_file("{'descr': '>f4', 'fortran_order': True, 'shape': (2, 3), }", big_endian)));
  EXPECT_EQ(array.shape(), (Shape{2, 3}));
  EXPECT_EQ(array.values<float>(), (std::vector<float>{2, 4, 6, 3, 5, 7}));
  write_npy(scratch / "b.npy", array.as(DType::kFloat64));
  EXPECT_EQ(read_npy(scratch / "b.npy").values<float>(), array.values<float>());
  EXPECT_TRUE(fails_with("float32 or float64", [&] {
    read_npy(scratch.write("c.npy", npy_file("{'descr': '<i8', 'fortran_order': False, 'shape': (0,), }", "")));
  }));
}

// Every truncation is refused, and every change of a byte is read or refused; nothing else may happen.
template <class Read>
void expect_damage_is_handled(const std::string& whole, const Read& read) {
  const Scratch scratch;
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THROW(read(scratch.write("cut", whole.substr(0, size))), FileError) << size;
  }
  int refused = 0;
  for (Seed trial = 0; trial < 2000; ++trial) {
    std::string damaged = whole;
    damaged[split_seed(trial, 0) % whole.size()] = static_cast<char>(split_seed(trial, 1));
    try {
      read(scratch.write("damaged", damaged));
    } catch (const FileError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

TEST(Npy, SurvivesDamage) {
  const Scratch scratch;
  const std::string huge =
      npy_file("{'descr': '<f4', 'fortran_order': False, 'shape': (611111111111111111111111,), }", "");
  EXPECT_TRUE(fails_with("64-bit whole number", [&] { read_npy(scratch.write("huge", huge)); }));
  write_npy(scratch / "a", Array({2, 2}, std::vector<float>{1, 2, 3, 4}));
  expect_damage_is_handled(file_content(scratch / "a"), read_npy);
}

TEST(Safetensors, RoundTripsAndSurvivesDamage) {
  const Scratch scratch;
  write_safetensors(scratch / "a",
                    {{{"x", Array({3}, std::vector<float>{1, 2, 3})}, {"y", Array({}, std::vector<double>{0.1})}},
                     {{"key", "\"value\""}}});
  const Safetensors content = read_safetensors(scratch / "a");
  EXPECT_EQ(content.arrays.at("x").values<float>(), (std::vector<float>{1, 2, 3}));
  EXPECT_EQ(content.arrays.at("y").values<double>(), std::vector{0.1});
  EXPECT_EQ(content.metadata.at("key"), "\"value\"");
  expect_damage_is_handled(file_content(scratch / "a"), read_safetensors);
}

}  // namespace
}  // namespace fusde

// The emulation is only worth having if it catches the faults that it claims to.
#include <array>

#include <gtest/gtest.h>
#include <platform.cuh>

namespace fusde::emulated {
namespace {

template <class... Parameters, class... Arguments>
cudaError_t launch(bool reversed, std::size_t shared_bytes, void (*kernel)(Parameters...), Arguments... arguments) {
  Stream stream{{"test", 9, 0, 1, std::size_t{99} * 1024}, reversed};
  const cudaLaunchConfig_t config{dim3(1), dim3(64), shared_bytes, &stream};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}

void pass_value(bool with_barrier, unsigned writer, float* result) {
  if (threadIdx.x == writer) dynamic_shared()->x = __float_as_uint(1);
  if (with_barrier) __syncthreads();
  if (threadIdx.x == 63 - writer) *result = __uint_as_float(dynamic_shared()->x);
}

TEST(Emulation, AMissingBarrierShowsInOneOrderOrTheOther) {
  for (const bool reversed : {false, true}) {
    const unsigned late_writer = reversed ? 0 : 63;
    float result = 0;
    ASSERT_EQ(launch(reversed, 16, pass_value, true, late_writer, &result), cudaSuccess);
    EXPECT_EQ(result, 1);
    ASSERT_EQ(launch(reversed, 16, pass_value, false, late_writer, &result), cudaSuccess);
    EXPECT_TRUE(std::isnan(result));
  }
}

TEST(Emulation, CatchesHangsOverrunsAndOversizedLaunches) {
  void (*const skips_barrier)() = [] {
    if (threadIdx.x != 5) __syncthreads();
  };
  void (*const writes_second_word)() = [] { dynamic_shared()[1].x = 0; };
  EXPECT_EQ(launch(false, 0, skips_barrier), cudaErrorLaunchFailure);
  EXPECT_EQ(launch(false, 16, writes_second_word), cudaErrorIllegalAddress);
  EXPECT_EQ(launch(false, 50'000, writes_second_word), cudaErrorInvalidValue);
  ASSERT_EQ(cudaFuncSetAttribute(writes_second_word, cudaFuncAttributeMaxDynamicSharedMemorySize, 200'000),
            cudaSuccess);
  EXPECT_EQ(launch(false, 50'000, writes_second_word), cudaSuccess);
  EXPECT_EQ(launch(false, 150'000, writes_second_word), cudaErrorInvalidValue);
}

}  // namespace
}  // namespace fusde::emulated

// The device's interpreter compiles under NVRTC, with a program as data or as constants.
#include <future>

#include <fusde/autodiff/mlp_layout.hpp>
#include <fusde/core/error.hpp>

#include "support/checks.hpp"
#include "warp/listing.hpp"

namespace fusde {

// Its header is for nvcc.
namespace cuda {
std::shared_future<std::string> compile_kernel(std::string source, int architecture);
}

namespace {

// x <- x + network(x), backwards.
WarpListing example_listing() {
  const MlpLayout layout{{8, 20, 8}, Activation::kSoftplus, true};
  ScanProgram program{.ports = {{static_cast<int>(layout.parameter_count())}, {8, true, Port::Role::kOutput}},
                      .columns = 1};
  const Ids x = program.carry(8);
  const Ids next = program.graph.add(x, layout.apply(program.graph, 0, x));
  program.phases = {{{next}, {program.graph.write({1, 0, 0}, next)}}};
  return compile_for_warps(Scan(std::move(program)).adjoint({{true, false}}, {true, true}).program(), 8);
}

TEST(Nvrtc, CompilesTheInterpreterWithAProgramAsDataOrAsConstants) {
  const WarpListing listing = example_listing();
  const std::string special =
      cuda::compile_kernel(specialised_source(listing, listing.layout(99 << 10, true, true, false)), 90).get();
  const std::string general = cuda::compile_kernel(R"(
    #include "cuda/interpreter.cuh"
    using namespace fusde::cuda;
    extern "C" __global__ void stored(const __grid_constant__ ScanArguments arguments) {
      ScanBlock<StoredCode<false>>(arguments).run();
    })",
                                                   80)
                                  .get();
  EXPECT_TRUE(special.starts_with("\177ELF") && general.starts_with("\177ELF"));
  EXPECT_NE(special.find("fusde_scan"), std::string::npos);
  EXPECT_LT(2 * special.size(), general.size());
  EXPECT_THROW(cuda::compile_kernel("not CUDA", 90).get(), DeviceError);
}

}  // namespace
}  // namespace fusde

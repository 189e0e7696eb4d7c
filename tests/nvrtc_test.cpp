// The device's interpreter compiles under NVRTC, which has no standard library, with a program as data or as constants.
#include <ios>
#include <sstream>

#include <nvrtc.h>

#include <fusde/autodiff/mlp_layout.hpp>
#include <fusde/core/error.hpp>

#include "program/listing.hpp"
#include "support/checks.hpp"

namespace fusde {
namespace {

// x <- x + network(x), backwards.
Listing example_listing() {
  const MlpLayout layout{{8, 20, 8}, Activation::kSoftplus, true};
  ScanProgram program{.ports = {{static_cast<int>(layout.parameter_count())}, {8, true, Port::Role::kOutput}},
                      .columns = 1};
  const Ids x = program.carry(8);
  const Ids next = program.graph.add(x, layout.apply(program.graph, 0, x));
  program.phases = {{{next}, {program.graph.write({1, 0, 0}, next)}}};
  return Scan(std::move(program)).adjoint({{true, false}}, {true, true}).listing({16, 20});
}

std::string as_constants(const Listing& listing) {
  std::ostringstream text;
  text << std::hexfloat << std::boolalpha
       << "struct Constants {\nstatic constexpr fusde::Instruction kInstructions[]{\n";
  for (const Instruction& op : listing.instructions) {
    text << "{fusde::Opcode(" << static_cast<int>(op.opcode) << "), fusde::MapOp(" << static_cast<int>(op.op) << "), "
         << op.alpha << ", " << op.beta << ", "
         << join(std::array{op.out, op.size, op.chunks, op.count, op.a, op.b, op.c, op.index, op.offset, op.column})
         << ", " << op.flag << ", " << op.waits << "},\n";
  }
  text << "};\nstatic constexpr fusde::Stretch kStretches[]{";
  for (const auto& [first, end, size] : listing.stretches) text << '{' << join(std::array{first, end, size}) << "}, ";
  text << "};\n};\n";
  return text.str();
}

std::string ptx_of(const std::string& declarations, const std::string& code) {
  const auto check = [](nvrtcResult status) { require(status == NVRTC_SUCCESS, nvrtcGetErrorString(status)); };
  const std::string source = "#include \"cuda/interpreter.cuh\"\n" + declarations;
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, source.c_str(), "scan.cu", 0, nullptr, nullptr));
  check(nvrtcAddNameExpression(program, message("fusde::cuda::scan_kernel<fusde::cuda::", code, ", false>").c_str()));
  const std::vector<const char*> options{"--std=c++20", "--gpu-architecture=compute_80", "--fmad=false",
                                         "-default-device", FUSDE_NVRTC_INCLUDES};
  const nvrtcResult status = nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  std::size_t size = 0;
  check((status == NVRTC_SUCCESS ? nvrtcGetPTXSize : nvrtcGetProgramLogSize)(program, &size));
  std::string text(size, '\0');
  check((status == NVRTC_SUCCESS ? nvrtcGetPTX : nvrtcGetProgramLog)(program, text.data()));
  check(nvrtcDestroyProgram(&program));
  require(status == NVRTC_SUCCESS, text);
  return text;
}

TEST(Nvrtc, CompilesTheInterpreterWithAProgramAsDataOrAsConstants) {
  const std::string general = ptx_of("", "StoredCode");
  const std::string special = ptx_of(as_constants(example_listing()), "ConstantCode<Constants>");
  EXPECT_NE(general.find("mma.sync"), std::string::npos);
  EXPECT_NE(special.find("mma.sync"), std::string::npos);
  // The example takes no square root.
  EXPECT_NE(general.find("sqrt."), std::string::npos);
  EXPECT_EQ(special.find("sqrt."), std::string::npos);
}

}  // namespace
}  // namespace fusde

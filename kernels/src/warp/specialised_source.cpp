// Writes a listing as calls of the interpreter's own functions, whose arguments a compiler can then fold away.
#include <algorithm>
#include <array>
#include <bit>
#include <sstream>

#include <fusde/core/error.hpp>

#include "warp/listing.hpp"

namespace fusde {
namespace {

static_assert(sizeof(WarpInstruction) == 23 * sizeof(int), "call_of must list every member");
static_assert(sizeof(WarpLayout) == 6 * sizeof(int), "specialised_source must list every member");

std::string call_of(const WarpInstruction& op) {
  const auto number = [](float value) { return message("__uint_as_float(", std::bit_cast<unsigned>(value), "U)"); };
  const std::string kinds =
      message("WarpOpcode(", static_cast<int>(op.opcode), "), MapOp(", static_cast<int>(op.op), ")");
  const WarpWeights& weights = op.weights;
  return message(
      "block.perform(", kinds, ", {", kinds, ", ", number(op.alpha), ", ", number(op.beta), ", ",
      join(std::array{op.warps, op.rows, op.out, op.a, op.b, op.c, op.at, op.stride, op.term_stride, op.count, op.port,
                      op.column, op.flag}),
      ", {",
      join(std::array{weights.at, weights.stride, weights.home, weights.home_end, weights.home_depth, weights.biases}),
      "}});\n");
}

// Warps that skip a run of instructions clear its results, which would otherwise seem to live through the whole kernel.
std::string stretch_source(const WarpListing& listing, std::size_t stretch) {
  std::string text;
  const auto end = listing.instructions.begin() + listing.stretches[stretch + 1];
  for (auto op = listing.instructions.begin() + listing.stretches[stretch]; op != end;) {
    const int warps = op->warps;
    std::string calls;
    std::string clearings;
    for (; op != end && op->warps == warps; ++op) {
      calls += call_of(*op);
      if (op->opcode <= WarpOpcode::kMap) clearings += message("block.write(", op->out, ", {});\n");
    }
    text += warps == listing.warps
                ? calls
                : message("if (block.warp() < ", warps, ") {\n", calls, "} else {\n", clearings, "}\n");
  }
  return text;
}

}  // namespace

std::string specialised_source(const WarpListing& listing, const WarpLayout& layout) {
  const std::size_t opening = listing.stretches.size() - 2;
  std::ostringstream text;
  text << "#include \"cuda/interpreter.cuh\"\nnamespace fusde::FUSDE_CUDA_NAMESPACE {\nnamespace {\nstruct Code {\n"
       << "static constexpr int kRegisters = " << std::max(1, listing.registers) << ";\n"
       << "static constexpr bool kSpills = " << (layout.spilled_floats > 0) << ";\n"
       << "static FUSDE_FORMULA WarpLayout layout(const ScanArguments&) { return {"
       << join(std::array{layout.warps, layout.shared_floats, layout.spilled_floats, layout.registers_at,
                          layout.shared_fragments, layout.coarse})
       << "}; }\nstatic FUSDE_FORMULA void run(const ScanArguments&, ScanBlock<Code>& block) {\n"
       << stretch_source(listing, opening) << "while (true) switch (block.next_stretch()) {\n";
  for (std::size_t phase = 0; phase + 1 < opening; ++phase)
    text << "case " << phase << ":\n" << stretch_source(listing, phase) << "break;\n";
  text << "default:\n"
       << stretch_source(listing, opening - 1) << "return;\n}\n}\n};\n}\n"
       << "extern \"C\" __global__ void __launch_bounds__(" << layout.warps * kWarpSize
       << ", 1) fusde_scan(const __grid_constant__ ScanArguments arguments) { ScanBlock<Code>(arguments).run(); }\n}\n";
  return text.str();
}

}  // namespace fusde

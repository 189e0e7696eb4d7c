// Where the threads of a GPU's block must wait for each other.
#include <algorithm>
#include <unordered_map>

#include "program/listing.hpp"

namespace fusde {
namespace {

// In an elementwise op or a sum, the position in the result decides which threads touch a row.
constexpr int kAnyThread = -1;

struct Access {
  int address;
  int position;
  bool writes;
};

std::vector<Access> accesses_of(const Instruction& op, const Listing& listing) {
  const bool by_position = op.opcode <= Opcode::kSumProducts;
  std::vector<Access> accesses;
  const auto read = [&](int table, int count) {
    for (int i = 0; i < count; ++i)
      accesses.push_back({listing.addresses[table + i], by_position ? i % op.size : kAnyThread, false});
  };
  const std::array tables{op.a, op.b, op.c};
  for (int k = 0; op.opcode == Opcode::kMap && k < operand_count(op.op); ++k) read(tables.at(k), op.size);
  if (op.opcode == Opcode::kSum || op.opcode == Opcode::kSumProducts) read(op.a, op.count * op.size);
  if (op.opcode == Opcode::kSumProducts) read(op.b, op.count * op.size);
  if (op.opcode == Opcode::kDense || op.opcode == Opcode::kOuter) read(op.a, op.count);
  if (op.opcode == Opcode::kOuter) read(op.b, op.size);
  if (op.opcode >= Opcode::kStore) read(op.a, op.size);
  for (int i = 0; op.opcode != Opcode::kOuter && op.opcode < Opcode::kStore && i < op.size; ++i)
    accesses.push_back({op.out + i * listing.shape.pitch, by_position ? i : kAnyThread, true});
  return accesses;
}

}  // namespace

void mark_barriers(Listing& listing) {
  for (const Stretch& stretch : listing.stretches) {
    std::unordered_map<int, Access> since_barrier;
    bool has_added = false;
    for (int index = stretch.first; index < stretch.end; ++index) {
      Instruction& op = listing.instructions[index];
      const std::vector<Access> accesses = accesses_of(op, listing);
      const auto clashes = [&](const Access& access) {
        const auto found = since_barrier.find(access.address);
        return found != since_barrier.end() && (access.writes || found->second.writes) &&
               (access.position == kAnyThread || access.position != found->second.position);
      };
      // Two additions to a gradient may meet in memory.
      const bool adds = op.opcode == Opcode::kOuter || op.opcode == Opcode::kAdd || op.opcode == Opcode::kAddShared;
      op.waits = index == stretch.first || (adds && has_added) || std::ranges::any_of(accesses, clashes);
      if (op.waits) since_barrier.clear();
      has_added = adds || (has_added && !op.waits);
      for (const Access& access : accesses) {
        Access& known = since_barrier.try_emplace(access.address, access).first->second;
        known = {access.address, known.position == access.position ? access.position : kAnyThread,
                 known.writes || access.writes};
      }
    }
  }
}

}  // namespace fusde

#include "sim/calls.h"

#include <algorithm>

#include "sim/addresses.h"
#include "sim/memory.h"
#include "sim/warp.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

// A GPU's stack is 1 KB unless told, so this is generous.
constexpr size_t kDeepestCall = 1024;

std::vector<Value> read_all(Warp& warp, int lane, Pc pc, const std::vector<Passed>& list) {
  std::vector<Value> values;
  values.reserve(list.size());
  for (const Passed& passed : list) values.push_back(read_passed(warp, lane, pc, passed));
  return values;
}

void write_all(Warp& warp, int lane, Pc pc, const std::vector<Passed>& list,
               const std::vector<Value>& values) {
  for (size_t i = 0; i < list.size(); ++i) write_passed(warp, lane, pc, list[i], values[i]);
}

Access piece_of(Warp& warp, Pc pc, Action action, const Passed& passed, uint64_t offset) {
  return {warp,
          pc,
          action,
          Space::Param,
          static_cast<uint32_t>(std::min<uint64_t>(passed.size - offset, Payload::kCapacity)),
          1};
}

bool overflows_stack(const Warp& warp, int lane, uint32_t callee) {
  const Program& program = warp.grid.program;
  uint64_t frame_bytes = 0;
  for (uint32_t local : program.functions[callee].locals) frame_bytes += program.locals[local].stride;
  return warp.stacks[lane].size() >= kDeepestCall ||
         frame_bytes * warp.activations[callee][lane] > kLocalBytesPerThread;
}

/// Past the last function, if none is there.
uint64_t function_at(const Program& program, uint64_t address) {
  return std::ranges::find(program.functions, address, &Function::address) - program.functions.begin();
}

void enter(Warp& warp, int lane, Pc pc, uint32_t callee) {
  const Program& program = warp.grid.program;
  const Function& function = program.functions[callee];
  const std::vector<Value> arguments =
      read_all(warp, lane, pc, program.calls[program.code[pc].target].signature.arguments);
  Frame& frame = warp.stacks[lane].emplace_back(Frame{pc, callee});
  if (warp.activations[callee][lane] > 0) {
    for (Row row : function.registers)
      frame.saved.emplace_back(warp.registers[row][lane], warp.origins.empty() ? 0 : warp.origins[row][lane]);
  }
  activate(warp, lane, callee);
  write_all(warp, lane, pc, function.signature.arguments, arguments);
}

Pc leave(Warp& warp, int lane, Pc pc) {
  const Program& program = warp.grid.program;
  const Frame frame = std::move(warp.stacks[lane].back());
  warp.stacks[lane].pop_back();
  const Function& function = program.functions[frame.function];
  const std::vector<Value> results = read_all(warp, lane, pc, function.signature.results);
  --warp.activations[frame.function][lane];
  // Locating a variable cuts it to the activations that are left.
  for (uint32_t local : function.locals) {
    if (local < warp.locals.size() && warp.locals[local][lane])
      locate(warp, lane, Space::Local, warp.locals[local][lane]->base);
  }
  for (size_t i = 0; i < frame.saved.size(); ++i) {
    warp.registers[function.registers[i]][lane] = frame.saved[i].first;
    set_origin(warp, function.registers[i], lane, frame.saved[i].second);
  }
  write_all(warp, lane, frame.call, program.calls[program.code[frame.call].target].signature.results,
            results);
  return frame.call + 1;
}

}  // namespace

void activate(Warp& warp, int lane, uint32_t function) {
  const Program& program = warp.grid.program;
  const uint64_t earlier = warp.activations[function][lane]++;
  for (uint32_t local : program.functions[function].locals) {
    const LocalVariable& variable = program.locals[local];
    warp.registers[variable.address][lane] =
        kLocalLayout.base_of(kFirstLocalSlot + local) + earlier * variable.stride;
  }
  if (warp.grid.launch.follows_unassigned_registers) mark_unassigned(warp, lane, program.functions[function]);
}

void call_function(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Program& program = warp.grid.program;
  const Call& call = program.calls[instruction.target];
  // Recursion can run for ever with no backward branch.
  if (warp.grid.outcome.warp_instructions >= warp.turn_ends) warp.yielded |= lanes;
  for (int lane : Lanes{lanes}) {
    const Spot spot = spot_of(warp, lane, instruction);
    const uint64_t index =
        call.callee ? *call.callee : function_at(program, warp.registers[instruction.in[0]][lane]);
    if (index == 0 || index >= program.functions.size() ||
        !matches(call.signature, program.functions[index].signature)) {
      return trap(warp, instruction, lane,
                  "a call to an address that holds no function with these parameters");
    }
    const auto callee = static_cast<uint32_t>(index);
    if (overflows_stack(warp, lane, callee)) {
      warp.grid.findings.report({FindingKind::NoProgress, spot}, [&] {
        return formatted("the stack overflows, {} calls deep in {}", warp.stacks[lane].size(),
                         program.functions[callee].name);
      });
      return halt(warp, Ending::Stuck);
    }
    enter(warp, lane, spot.pc, callee);
    divert(warp, bit(lane), program.functions[callee].entry);
  }
}

void return_to_caller(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (int lane : Lanes{lanes})
    divert(warp, bit(lane), leave(warp, lane, warp.grid.program.pc_of(instruction)));
}

Value read_passed(Warp& warp, int lane, Pc pc, const Passed& passed) {
  Value value;
  if (passed.size == 0) pack(warp, passed.row, lane, value.emplace_back(), 0, sizeof(uint64_t));
  for (uint64_t offset = 0; offset < passed.size; offset += Payload::kCapacity) {
    load(piece_of(warp, pc, Action::Read, passed, offset), lane, warp.registers[passed.row][lane] + offset,
         value.emplace_back());
  }
  return value;
}

void write_passed(Warp& warp, int lane, Pc pc, const Passed& passed, const Value& value) {
  if (passed.size == 0) unpack(warp, passed.row, lane, value[0], 0, sizeof(uint64_t));
  for (uint64_t offset = 0; offset < passed.size; offset += Payload::kCapacity) {
    store(piece_of(warp, pc, Action::Write, passed, offset), lane, warp.registers[passed.row][lane] + offset,
          value[offset / Payload::kCapacity]);
  }
}

bool matches(const Signature& a, const Signature& b) {
  const auto same = [](const std::vector<Passed>& x, const std::vector<Passed>& y) {
    return std::equal(x.begin(), x.end(), y.begin(), y.end(),
                      [](Passed p, Passed q) { return p.size == q.size; });
  };
  return same(a.arguments, b.arguments) && same(a.results, b.results);
}

}  // namespace surefuse::sim

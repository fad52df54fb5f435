#include "sim/decode/dataflow.h"

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

namespace surefuse::sim {
namespace {

// A value's sources are the bits of `Instruction::combined_lanes`, and these.
constexpr uint8_t kLoaded = kWarpSize;
constexpr uint8_t kComputed = 2 * kWarpSize;
constexpr uint8_t kLaneBits = kWarpSize - 1;

std::span<const Row> inputs_of(const Instruction& instruction) {
  return std::span(instruction.in).first(instruction.input_count);
}

std::span<const Row> outputs_of(const Instruction& instruction) {
  return std::span(instruction.out).first(instruction.output_count);
}

uint8_t sources_of(std::span<const Row> rows, const std::vector<uint8_t>& sources) {
  uint8_t all = 0;
  for (Row row : rows) all |= sources[row];
  return all;
}

/// For each row, the bits of a lane's number that it may hold. Only constants and their copies lack some.
std::vector<uint8_t> find_lane_bits(const Program& program) {
  std::vector<uint8_t> of_constants(program.rows, kLaneBits);
  std::vector<uint8_t> bits(program.rows);
  for (const Preset& preset : program.presets) {
    if (!preset.special) of_constants[preset.row] = preset.constant & kLaneBits;
    bits[preset.row] = of_constants[preset.row];
  }
  for (const Instruction& instruction : program.code) {
    for (Row row : outputs_of(instruction))
      bits[row] |=
          instruction.is_move && instruction.output_count == 1 ? of_constants[instruction.in[0]] : kLaneBits;
  }
  return bits;
}

/// For each instruction, those from which a thread can come to it without leaving its function.
std::vector<std::vector<Pc>> find_predecessors(const Program& program) {
  std::vector<std::vector<Pc>> predecessors(program.code.size() + 1);
  for (Pc pc = 0; pc < program.code.size(); ++pc) {
    const Instruction& instruction = program.code[pc];
    const Successor successor = instruction.successor;
    if (successor == Successor::Next || successor == Successor::Callee || instruction.guard != kNoRow)
      predecessors[pc + 1].push_back(pc);
    if (successor == Successor::Target) predecessors[instruction.target].push_back(pc);
    if (successor != Successor::Table) continue;
    for (Pc target : program.branch_tables[instruction.target]) predecessors[target].push_back(pc);
  }
  return predecessors;
}

bool always_assigns(const Instruction& instruction, Row row) {
  const std::span<const Row> outputs = outputs_of(instruction);
  return instruction.guard == kNoRow && std::find(outputs.begin(), outputs.end(), row) != outputs.end();
}

/// The first instructions that a thread runs from `start` on, up to a choice, a call or the function's end.
std::vector<Pc> straight_path(const Program& program, Pc start) {
  constexpr size_t kLongest = 32;
  std::vector<Pc> path{start};
  while (path.size() < kLongest) {
    const Instruction& last = program.code[path.back()];
    const bool jumps = last.successor == Successor::Target && last.guard == kNoRow;
    if (!jumps && last.successor != Successor::Next) break;
    path.push_back(jumps ? last.target : path.back() + 1);
  }
  return path;
}

}  // namespace

void trace_stored_values(Program& program) {
  const std::vector<uint8_t> distances = find_lane_bits(program);
  // Unoptimized code calls a function to shuffle, and gets the result through a parameter.
  const auto callees = program.code.begin() +
                       (program.functions.size() > 1 ? program.functions[1].entry : program.code.size());
  const bool calls_butterfly =
      std::any_of(callees, program.code.end(), [](const Instruction& each) { return each.is_butterfly; });
  std::vector<uint8_t> sources(program.rows);
  for (bool grew = true; std::exchange(grew, false);) {
    for (const Instruction& instruction : program.code) {
      uint8_t own = instruction.flow == Flow::Memory ? kLoaded : sources_of(inputs_of(instruction), sources);
      if (calls_butterfly && instruction.flow == Flow::Memory && instruction.space == Space::Param)
        own |= kLaneBits;
      if (instruction.flow == Flow::Compute || instruction.flow == Flow::Sum) own |= kComputed;
      if (instruction.is_butterfly) own |= distances[instruction.in[1]];
      for (Row row : outputs_of(instruction)) {
        if (row == kNoRow || (own & ~sources[row]) == 0) continue;
        sources[row] |= own;
        grew = true;
      }
    }
  }
  for (Instruction& instruction : program.code) {
    if (instruction.flow != Flow::Memory) continue;
    const uint8_t stored = sources_of(inputs_of(instruction).subspan(1), sources);
    instruction.stores_loaded_value = (stored & kLoaded) != 0;
    instruction.stores_computed_value = (stored & kComputed) != 0;
    instruction.combined_lanes = stored & kLaneBits;
  }
}

void find_polling_loads(Program& program) {
  for (Pc pc = 0; pc < program.code.size(); ++pc) {
    Instruction& load = program.code[pc];
    if (load.order != Order::Volatile || load.output_count == 0) continue;
    std::vector<Row> derived(load.out.begin(), load.out.begin() + load.output_count);
    const auto is_derived = [&](Row row) { return row != kNoRow && std::ranges::count(derived, row) != 0; };
    const std::vector<Pc> path = straight_path(program, pc);
    for (const Pc step : path) {
      if (std::ranges::any_of(inputs_of(program.code[step]), is_derived))
        std::ranges::copy(outputs_of(program.code[step]), std::back_inserter(derived));
    }
    const Instruction& branch = program.code[path.back()];
    const auto comes_back = [&](Pc start) {
      return std::ranges::count(straight_path(program, start), pc) != 0;
    };
    load.polls = branch.successor == Successor::Target && is_derived(branch.guard) &&
                 (comes_back(branch.target) || comes_back(path.back() + 1));
  }
}

void find_unassigned_registers(Program& program) {
  std::vector<std::vector<Pc>> readers(program.rows);
  for (Pc pc = 0; pc < program.code.size(); ++pc) {
    for (Row row : inputs_of(program.code[pc])) readers[row].push_back(pc);
    readers[program.code[pc].guard].push_back(pc);
  }
  for (const LocalVariable& variable : program.locals) readers[variable.address].clear();

  const std::vector<std::vector<Pc>> predecessors = find_predecessors(program);
  std::vector<Row> live(program.code.size(), kNoRow);  // the latest row that was live before each instruction
  for (Function& function : program.functions) {
    for (Row row : function.registers) {
      std::vector<Pc> pending = readers[row];
      while (!pending.empty()) {
        const Pc pc = pending.back();
        pending.pop_back();
        if (std::exchange(live[pc], row) == row) continue;
        for (Pc before : predecessors[pc]) {
          if (!always_assigns(program.code[before], row)) pending.push_back(before);
        }
      }
      if (live[function.entry] == row) function.unassigned.emplace_back(row, readers[row].front());
    }
  }
}

}  // namespace surefuse::sim

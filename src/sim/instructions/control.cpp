// Branches, calls, and the ways in which a thread ends or waits.
#include "sim/calls.h"
#include "sim/instructions/opcodes.h"
#include "sim/instructions/system_calls.h"
#include "sim/registers.h"
#include "sim/warp.h"
#include "sim/wave.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

using Kind = ptx::Operand::Kind;

void set_control(Decoder& d, Successor successor, Handler run) {
  d.take("uni");
  d.instruction.flow = Flow::Use;
  d.instruction.successor = successor;
  d.instruction.run = run;
}

void decode_bra(Decoder& d) {
  d.instruction.target = d.symbols.label(d.next_name());
  set_control(d, Successor::Target, [](Warp& warp, const Instruction& instruction, Mask lanes) {
    jump(warp, lanes, instruction.target);
  });
}

void branch_by_index(Warp& warp, const Instruction& instruction, Mask lanes) {
  const std::vector<Pc>& targets = warp.grid.program.branch_tables[instruction.target];
  for (int lane : Lanes{lanes}) {
    const auto index = static_cast<uint32_t>(warp.registers[instruction.in[0]][lane]);
    if (index >= targets.size())
      return trap(warp, instruction, lane, formatted("a branch to target {} of {}", index, targets.size()));
    jump(warp, bit(lane), targets[index]);
  }
}

void decode_brx(Decoder& d) {
  d.require(d.take("idx"));
  d.input(Type::U32);
  std::vector<std::vector<Pc>>& tables = d.symbols.program().branch_tables;
  d.instruction.target = static_cast<uint32_t>(tables.size());
  tables.push_back(d.symbols.branch_table(d.next_name()));
  set_control(d, Successor::Table, branch_by_index);
}

std::vector<Passed> take_passed(Decoder& d, bool are_results) {
  std::vector<Passed> list;
  if (!d.peek_operand() || d.peek_operand()->kind != Kind::List) return list;
  for (const ptx::Operand& item : d.next_operand().items) {
    d.require(item.kind == Kind::Name || !are_results);
    list.push_back(item.kind == Kind::Name ? d.symbols.passed(item.name) : Passed{d.read(item, Type::B64)});
  }
  return list;
}

void decode_call(Decoder& d) {
  Call call;
  call.signature.results = take_passed(d, true);
  const std::string& name = d.next_name();
  call.signature.arguments = take_passed(d, false);
  const auto declared = d.symbols.file().functions.find(name);
  const bool is_direct = declared != d.symbols.file().functions.end();
  const bool is_external = is_direct && !declared->second.has_body;
  const bool exchanges = is_external && is_wave_exchange(name, call.signature);
  const Handler system = exchanges     ? meet
                         : is_external ? system_call(name, call.signature, d.symbols.is_placed())
                                       : nullptr;
  if (!is_direct) {
    d.add_input(d.symbols.bind(name).row);
    d.next_name();  // its prototype; the callee is checked when it is known
    d.symbols.expect_indirect_calls();
  } else if (!system) {
    call.callee = d.symbols.function(name);
  }
  std::vector<Call>& calls = d.symbols.program().calls;
  d.instruction.target = static_cast<uint32_t>(calls.size());
  calls.push_back(std::move(call));
  set_control(d, system ? Successor::Next : Successor::Callee, system ? system : call_function);
  if (exchanges) d.collective(exchange_in_wave, true);
}

void decode_exit(Decoder& d) {
  set_control(d, Successor::None,
              [](Warp& warp, const Instruction&, Mask lanes) { exit_lanes(warp, lanes); });
}

void decode_ret(Decoder& d) {
  d.instruction.target = d.symbols.function_index();
  if (d.instruction.target == 0) return decode_exit(d);
  set_control(d, Successor::Caller, return_to_caller);
}

void decode_trap(Decoder& d) {
  set_control(d, Successor::None, [](Warp& warp, const Instruction& instruction, Mask lanes) {
    trap(warp, instruction, first_lane(lanes), "the kernel ran a trap instruction");
  });
}

void decode_nanosleep(Decoder& d) {
  d.input(d.take_type({Type::U32}));
  set_control(d, Successor::Next, [](Warp& warp, const Instruction&, Mask) { warp.polled = true; });
}

// The launch before this one has always finished.
void decode_griddepcontrol(Decoder& d) {
  d.take_one({"wait", "launch_dependents"});
  d.instruction.run = do_nothing;
}

void decode_setmaxnreg(Decoder& d) {
  d.take_one({"inc", "dec"});
  d.require(d.take("sync") && d.take("aligned"));
  d.take_type({Type::U32});
  d.require_specific_target();
  constexpr int64_t kFewestRegisters = 24;
  const int64_t count = d.immediate(kFewestRegisters, kMostRegisters);
  if (count % kRegisterGranule != 0) d.symbols.reject("setmaxnreg needs a multiple of 8");
  d.add_input(d.symbols.constant(count));
  d.symbols.program().registers_at_entry = registers_at_entry(d.symbols.kernel());
  d.require(d.operands_left() == 0);
  d.collective(set_register_count, true);
}

constexpr Opcode kOpcodes[] = {
    {"bra", decode_bra},
    {"brx", decode_brx},
    {"call", decode_call},
    {"ret", decode_ret},
    {"exit", decode_exit},
    {"trap", decode_trap},
    {"brkpt", decode_trap},
    {"nanosleep", decode_nanosleep},
    {"griddepcontrol", decode_griddepcontrol},
    {"setmaxnreg", decode_setmaxnreg},
};

}  // namespace

Opcodes control_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim

#include "sim/decode/linker.h"

#include "sim/decode/dataflow.h"
#include "sim/decode/decoder.h"
#include "sim/decode/symbols.h"
#include "sim/instructions/opcodes.h"

namespace surefuse::sim {
namespace {

void decode_statement(Symbols& symbols, const ptx::Statement& statement) {
  symbols.enter_statement(statement);
  Decoder decoder(symbols, statement);
  decode_instruction(decoder);
  decoder.finish();
}

std::vector<Passed> bind_all(Symbols& symbols, const std::vector<std::string>& names) {
  std::vector<Passed> passed;
  passed.reserve(names.size());
  for (const std::string& name : names) passed.push_back(symbols.passed(name));
  return passed;
}

void decode_function(Symbols& symbols, uint32_t index) {
  Program& program = symbols.program();
  const ptx::Function& source = symbols.enter_function(index);
  ptx::Statement last{"ret"};
  last.line = source.line;
  symbols.enter_statement(last);
  if (index != 0) {
    Signature signature{bind_all(symbols, source.results), bind_all(symbols, source.parameters)};
    program.functions[index].signature = std::move(signature);
  }

  const size_t first_table = program.branch_tables.size();
  std::vector<Pc> starts;
  for (const ptx::Statement& statement : source.statements) {
    starts.push_back(static_cast<Pc>(program.code.size()));
    decode_statement(symbols, statement);
  }
  starts.push_back(static_cast<Pc>(program.code.size()));
  decode_statement(symbols, last);
  program.locations.back().opcode = "ret";  // it pointed into `last`

  // Until here, branches named statements.
  program.functions[index].entry = starts.front();
  for (Pc pc = starts.front(); pc < program.code.size(); ++pc) {
    Instruction& instruction = program.code[pc];
    if (instruction.successor == Successor::Target) instruction.target = starts[instruction.target];
  }
  for (size_t table = first_table; table < program.branch_tables.size(); ++table) {
    for (Pc& target : program.branch_tables[table]) target = starts[target];
  }
}

void mark_results_that_are_read(Program& program) {
  std::vector<bool> is_read(program.rows);
  for (const Instruction& instruction : program.code) {
    for (Row row : instruction.in) is_read[row] = true;
    is_read[instruction.guard] = is_read[instruction.members] = true;
  }
  for (const Call& call : program.calls) {
    for (const Passed& passed : call.signature.arguments) is_read[passed.row] = true;
  }
  for (const Function& function : program.functions) {
    for (const Passed& passed : function.signature.results) is_read[passed.row] = true;
  }
  is_read[kNoRow] = false;
  for (Instruction& instruction : program.code) {
    for (Row row : instruction.out) instruction.result_is_read |= is_read[row];
  }
}

}  // namespace

Program decode_kernel(const ptx::File& file, const std::string& kernel,
                      const std::optional<VariableAddresses>& addresses) {
  Program program;
  Symbols symbols(file, kernel, addresses, program);
  for (uint32_t index = 0; index < program.functions.size(); ++index) {
    decode_function(symbols, index);
    symbols.initialize_variables();
  }
  mark_results_that_are_read(program);
  trace_stored_values(program);
  find_polling_loads(program);
  find_unassigned_registers(program);
  return program;
}

}  // namespace surefuse::sim

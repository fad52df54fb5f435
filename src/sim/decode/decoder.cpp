#include "sim/decode/decoder.h"

#include <algorithm>

#include "sim/addresses.h"
#include "sim/instructions/lanewise.h"
#include "sim/warp.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

using Kind = ptx::Operand::Kind;

constexpr Handler kAdd = handler_of([](uint64_t a, uint64_t b) { return a + b; });
constexpr Handler kAnd = handler_of([](uint64_t a, uint64_t b) { return a & b; });
constexpr Handler kXor = handler_of([](uint64_t a, uint64_t b) { return a ^ b; });

// Time is the count of instructions, so that it is the same in every run.
void read_clock(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (int lane : Lanes{lanes})
    warp.registers[instruction.out[0]][lane] = warp.grid.outcome.warp_instructions;
}

bool is_clock(std::string_view name) {
  return name == "%clock" || name == "%clock64" || name == "%globaltimer" || name == "%globaltimer_lo";
}

}  // namespace

Decoder::Decoder(Symbols& symbols, const ptx::Statement& statement)
    : symbols(symbols),
      statement_(statement),
      modifiers_(statement.modifiers.begin(), statement.modifiers.end()) {
  if (!statement.guard) return;
  instruction.guard = symbols.bind(statement.guard->name).row;
  instruction.guard_negated = statement.guard->negated;
}

void Decoder::unsupported() const {
  const std::string modifiers =
      join(statement_.modifiers, "", [](const std::string& word) { return "." + word; });
  symbols.reject(formatted("the simulator does not support the instruction {}{}", opcode(), modifiers));
}

void Decoder::require(bool supported) const {
  if (!supported) unsupported();
}

void Decoder::require_specific_target() const {
  const ptx::File& file = symbols.file();
  if (!file.is_specific())
    symbols.reject(formatted("{} needs a target such as sm_90a, and this is for {}", opcode(), file.target));
}

void Decoder::finish() {
  require(modifiers_.empty() && !peek_operand() && instruction.run);
  emit(instruction);
}

void Decoder::emit(const Instruction& finished) {
  const auto& files = symbols.file().source_files;
  const auto file = files.find(statement_.source.file);
  const bool known = file != files.end() && statement_.source.line != 0;
  symbols.program().code.push_back(finished);
  symbols.program().locations.push_back({statement_.line, known ? std::string_view(file->second) : "",
                                         known ? statement_.source.line : 0, opcode()});
}

Row Decoder::emit_before(Handler run, Row a, Row b) {
  Instruction step;
  step.run = run;
  step.in = {a, b};
  step.input_count = 2;
  step.out = {symbols.temporary()};
  step.output_count = 1;
  emit(step);
  return step.out[0];
}

bool Decoder::take(std::string_view modifier) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), modifier);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

std::optional<uint8_t> Decoder::take_any(Words modifiers) {
  for (size_t i = 0; i < modifiers.size(); ++i) {
    if (take(modifiers.begin()[i])) return static_cast<uint8_t>(i);
  }
  return std::nullopt;
}

uint8_t Decoder::take_one(Words modifiers) {
  const std::optional<uint8_t> index = take_any(modifiers);
  if (!index) unsupported();
  return *index;
}

std::string_view Decoder::take_suffix(std::string_view prefix) {
  for (std::string_view modifier : modifiers_) {
    if (modifier.starts_with(prefix) && take(modifier)) return modifier.substr(prefix.size());
  }
  unsupported();
}

std::optional<Type> Decoder::peek_type() const {
  for (std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = type_named(modifier)) return type;
  }
  return std::nullopt;
}

Type Decoder::take_type() {
  for (std::string_view modifier : modifiers_) {
    const std::optional<Type> type = type_named(modifier);
    if (type && *type != Type::B128 && *type != Type::B1 && take(modifier)) return *type;
  }
  unsupported();
}

Type Decoder::take_type(std::initializer_list<Type> allowed) {
  const Type type = take_type();
  require(std::find(allowed.begin(), allowed.end(), type) != allowed.end());
  return type;
}

std::optional<Space> Decoder::take_space() {
  for (std::string_view modifier : modifiers_) {
    const std::optional<Space> space = space_named(modifier);
    if (space && *space != Space::Register && take(modifier)) return space;
  }
  return std::nullopt;
}

uint32_t Decoder::take_vector_width() {
  const std::optional<uint8_t> index = take_any({"v2", "v4", "v8"});
  return index ? 2U << *index : 1;
}

bool Decoder::take_rounding() {
  const std::optional<uint8_t> index = take_any({"rn", "rz", "rm", "rp"});
  instruction.mode.rounding = static_cast<Rounding>(index.value_or(0));
  return index.has_value();
}

void Decoder::take_order_and_scope(Order order, Scope scope) {
  const auto given_order = take_any({"weak", "volatile", "relaxed", "acquire", "release", "acq_rel"});
  const auto given_scope = take_any({"cta", "cluster", "gpu", "sys"});
  instruction.order = given_order ? static_cast<Order>(*given_order) : order;
  instruction.scope = given_scope ? static_cast<Scope>(std::min(*given_scope, uint8_t{kScopes - 1})) : scope;
}

bool Decoder::take_cache_hints() {
  take_any({"ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  const bool has_policy = take("L2::cache_hint");
  std::erase_if(modifiers_,
                [](std::string_view word) { return word.starts_with("L1::") || word.starts_with("L2::"); });
  return has_policy;
}

const ptx::Operand* Decoder::peek_operand() const {
  return next_operand_ < statement_.operands.size() ? &statement_.operands[next_operand_] : nullptr;
}

const ptx::Operand& Decoder::next_operand() {
  if (!peek_operand()) symbols.reject(formatted("{} has too few operands", opcode()));
  return statement_.operands[next_operand_++];
}

const std::string& Decoder::next_name() {
  const ptx::Operand& operand = next_operand();
  if (operand.kind != Kind::Name)
    symbols.reject(formatted("operand {} of {} must be a name", next_operand_, opcode()));
  return operand.name;
}

const std::vector<ptx::Operand>& Decoder::next_list(uint32_t count) {
  const ptx::Operand& list = next_operand();
  if (list.kind != Kind::List || list.items.size() != count) {
    symbols.reject(formatted("operand {} of {} must be a list of {}", next_operand_, opcode(), count));
  }
  return list.items;
}

Row Decoder::written(const ptx::Operand& operand) {
  if (operand.kind == Kind::List && operand.items.size() == 1) return written(operand.items[0]);
  if (operand.name == "_") return kNoRow;
  const Binding binding = operand.kind == Kind::Name ? symbols.bind(operand.name) : Binding{};
  if (binding.space != Space::Register || operand.value != 0 || operand.negated) {
    symbols.reject(formatted("the result of {} must go to a register", opcode()));
  }
  return binding.row;
}

Row Decoder::read(const ptx::Operand& operand, Type type) {
  if (operand.kind == Kind::List && operand.items.size() == 1) return read(operand.items[0], type);
  if (operand.kind > Kind::Float64)
    symbols.reject(formatted("operand {} of {} must be a value", next_operand_, opcode()));
  if (operand.kind != Kind::Name) return symbols.constant(literal_bits(operand, type));
  Row row = is_clock(operand.name) ? emit_before(read_clock, kNoRow, kNoRow) : symbols.bind(operand.name).row;
  if (operand.value != 0) row = emit_before(kAdd, row, symbols.constant(operand.value));
  return operand.negated ? emit_before(kXor, row, symbols.constant(1)) : row;
}

Row Decoder::add_input(Row row) {
  require(instruction.input_count < Instruction::kMaxInputs);
  return instruction.in[instruction.input_count++] = row;
}

void Decoder::add_output(Row row) {
  require(instruction.output_count < Instruction::kMaxOutputs);
  instruction.out[instruction.output_count++] = row;
}

void Decoder::output() { add_output(written(next_operand())); }

void Decoder::output_pair() {
  const ptx::Operand& operand = next_operand();
  const bool is_pair = operand.kind == Kind::Pair;
  add_output(written(is_pair ? operand.items[0] : operand));
  add_output(is_pair ? written(operand.items[1]) : kNoRow);
}

void Decoder::outputs(uint32_t count) {
  if (count == 1) return output();
  for (const ptx::Operand& item : next_list(count)) add_output(written(item));
}

Row Decoder::input(Type type) { return add_input(read(next_operand(), type)); }

void Decoder::input_or(Type type, uint64_t absent) {
  add_input(peek_operand() ? read(next_operand(), type) : symbols.constant(absent));
}

void Decoder::inputs(Type type, uint32_t count) {
  if (count == 1) {
    input(type);
  } else {
    for (const ptx::Operand& item : next_list(count)) add_input(read(item, type));
  }
}

int64_t Decoder::immediate(int64_t least, int64_t most) {
  const ptx::Operand& operand = next_operand();
  const auto value = static_cast<int64_t>(operand.value);
  if (operand.kind != Kind::Integer || value < least || value > most)
    symbols.reject(
        formatted("operand {} of {} must be a number from {} to {}", next_operand_, opcode(), least, most));
  return value;
}

const std::vector<ptx::Operand>& Decoder::next_brackets(size_t count) {
  const ptx::Operand& address = next_operand();
  require(address.kind == Kind::Address && address.items.size() == count &&
          address.items[0].kind <= Kind::Integer);
  return address.items;
}

std::pair<Row, uint64_t> Decoder::base_and_offset(const ptx::Operand& term, Space space) {
  if (term.kind == Kind::Integer) return {symbols.constant(0), term.value};
  const Binding base = symbols.bind(term.name);
  if (base.space == Space::Register && base.size < sizeof(uint64_t) && space != Space::Shared &&
      space != Space::ClusterShared) {
    return {emit_before(kAnd, base.row, symbols.constant(low_bits(8 * base.size))), term.value};
  }
  if (space == Space::Generic && base.space == Space::Shared) return {base.row, term.value + kSharedWindow};
  if (space == Space::Generic && base.space == Space::Local) return {base.row, term.value + kLocalWindow};
  return {base.row, term.value};
}

void Decoder::address() {
  const auto [row, offset] = base_and_offset(next_brackets(1)[0], instruction.space);
  add_input(row);
  instruction.offset = offset;
  instruction.flow = Flow::Memory;
}

Row Decoder::add_address(const ptx::Operand& term, Space space) {
  const auto [row, offset] = base_and_offset(term, space);
  return add_input(offset == 0 ? row : emit_before(kAdd, row, symbols.constant(offset)));
}

Row Decoder::extra_address(Space space) { return add_address(next_brackets(1)[0], space); }

Row Decoder::tensor_address(uint32_t rank, std::vector<Row>& coordinates) {
  const std::vector<ptx::Operand>& items = next_brackets(2);
  if (items[1].kind != Kind::List || items[1].items.size() != rank)
    symbols.reject(
        formatted("operand {} of {} must have {}", next_operand_, opcode(), counted(rank, "coordinate")));
  for (const ptx::Operand& item : items[1].items) coordinates.push_back(add_input(read(item, Type::S32)));
  return add_address(items[0], Space::Generic);
}

void Decoder::moves_bits(uint32_t inputs, Type result) {
  instruction.flow = Flow::Bits;
  instruction.moved_inputs = static_cast<uint8_t>(inputs);
  instruction.result_bits = static_cast<uint8_t>(result == Type::Pred ? 1 : 8 * bytes_of(result));
}

void Decoder::collective(Collective run, bool aligned) {
  instruction.members = peek_operand() ? read(next_operand(), Type::B32) : symbols.constant(kAllLanes);
  instruction.run = meet;
  instruction.collective = run;
  instruction.aligned = aligned;
  instruction.flow = Flow::Meeting;
}

}  // namespace surefuse::sim

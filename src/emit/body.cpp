#include "emit/body.h"

#include <algorithm>
#include <optional>

#include "emit/expression.h"
#include "emit/names.h"
#include "emit/operations.h"
#include "emit/tensor_cores.h"
#include "emit/usage.h"
#include "graph/fault.h"
#include "lower/statement_names.h"
#include "support/error.h"
#include "support/integers.h"

namespace surefuse::emit {
namespace {

using ir::Instruction;
using ir::Opcode;
using ir::Value;

/// A longer expression gets a variable, which keeps lines readable and nesting shallow.
constexpr std::size_t kLongestFolded = 48;

/// Memory holds a bool as a byte.
DType stored_dtype(DType dtype) { return dtype == DType::Bool ? DType::U8 : dtype; }

class BodyPrinter {
 public:
  BodyPrinter(const ir::Kernel& kernel, const Dialect& dialect)
      : kernel_(kernel),
        dialect_(dialect),
        usage_(analyze_usage(kernel)),
        names_(dialect.helpers),
        operations_(dialect, kernel),
        values_(kernel.instructions.size()),
        buffers_(kernel.buffers.size()) {}

  Body print() {
    for (std::size_t i = 0; i < kernel_.parameters.size(); i += kernel_.instances)
      declare_parameter(kernel_.parameters[i]);
    for (const TensorMapRecipe& map : kernel_.maps) {
      const std::string name = names_.fresh(body_.parameters[map.pointer].name + "_map", "map");
      body_.parameters.push_back({"const __grid_constant__ TensorMap", name});
    }
    declare_shared_buffers();
    print_block(kernel_.body);
    body_.extensions.insert(body_.extensions.begin(), operations_.extensions().begin(),
                            operations_.extensions().end());
    return std::move(body_);
  }

 private:
  void line(std::string_view text) { body_.statements.append(2 * depth_, ' ').append(text) += '\n'; }

  const Operand& operand(const Instruction& instruction, int index) const {
    return values_[instruction.operands[index]];
  }

  std::optional<Operand> mask_of(const Instruction& instruction, std::size_t index) const {
    if (index >= instruction.operands.size() || instruction.operands[index] == ir::kNone) return std::nullopt;
    return operand(instruction, static_cast<int>(index));
  }

  std::vector<Operand> operands(const Instruction& instruction) const {
    std::vector<Operand> all;
    all.reserve(instruction.operands.size());
    for (const Value value : instruction.operands) all.push_back(values_[value]);
    return all;
  }

  void declare_parameter(const ir::Parameter& parameter) {
    const std::string name = names_.fresh(parameter.name, "parameter");
    if (parameter.buffer == ir::kNone) {
      body_.parameters.push_back({type_name({parameter.dtype}), name});
      return;
    }
    const ir::Buffer& buffer = kernel_.buffers[parameter.buffer];
    buffers_[parameter.buffer] = name;
    // The helpers take const to mean that nothing writes the memory, through any pointer.
    const std::string_view qualifier = buffer.is_constant() ? "const " : "";
    // Unless some store may reach what is awaited, the compiler takes it for constant, and may load it early.
    const bool is_restricted = std::ranges::any_of(kernel_.buffers, &ir::Buffer::is_awaited)
                                   ? buffer.is_constant()
                                   : !buffer.aliased;
    body_.parameters.push_back(
        {formatted("{}{}*", qualifier, name_of(stored_dtype(buffer.dtype))), name, is_restricted});
  }

  void declare_shared_buffers() {
    for (std::size_t value = 0; value < usage_.size(); ++value) {
      const int index = kernel_.instructions[value].buffer;
      if (!usage_[value].live || index == ir::kNone) continue;
      const ir::Buffer& buffer = kernel_.buffers[index];
      if (buffer.space != ir::Space::Shared || !buffers_[index].empty()) continue;
      buffers_[index] = names_.fresh(buffer.name, "shared");
      line(formatted("{0}* const {1} = {4}<{0}>({2});  // {3} elements", name_of(stored_dtype(buffer.dtype)),
                     buffers_[index], buffer.byte_offset, buffer.count,
                     kernel_.multiplier ? "shared_tiles" : "shared_array"));
    }
  }

  void print_block(const ir::Block& block) {
    for (const Value value : block) {
      if (usage_[value].live) print_instruction(value);
    }
  }

  void print_nested(const ir::Block& block) {
    ++depth_;
    print_block(block);
    --depth_;
  }

  void print_instruction(Value value) {
    const Instruction& instruction = kernel_[value];
    switch (instruction.opcode) {
      case Opcode::Splat:
        values_[value] = {operand(instruction, 0).expression, instruction.type, true};
        return;
      case Opcode::ImmediateOffset:
        values_[value] = {infix(operand(instruction, 0).expression, "+", operand(instruction, 1).expression),
                          instruction.type};
        return;
      case Opcode::Address: values_[value] = {place(instruction)}; return;
      case Opcode::Map:
        values_[value] = {{body_.parameters[kernel_.parameters.size() + instruction.number].name}};
        return;
      case Opcode::Tile: return print_tile_statement(value);
      case Opcode::Store: return print_store(instruction);
      case Opcode::Declare: return print_declare(instruction.buffer);
      case Opcode::Transpose: return line(formatted("transpose({});", buffers_[instruction.buffer]));
      case Opcode::Write:
        return line(formatted("{} = {};", register_vector(instruction, 1).text,
                              operand(instruction, 0).whole().text));
      case Opcode::Barrier: return print_barrier(instruction.scope);
      case Opcode::Copy: return print_copy(instruction);
      case Opcode::InitMbarrier:
        return line(formatted("init_mbarrier({}, {});", buffers_[instruction.buffer], instruction.number));
      case Opcode::StoreAsync: return print_store_async(instruction);
      case Opcode::AwaitMbarrier: return line(formatted("await_mbarrier({});", buffers_[instruction.buffer]));
      case Opcode::Prefetch: return print_prefetch(instruction);
      case Opcode::Signal:
        return line(formatted("{}();", name_of(static_cast<ir::Signal>(instruction.number))));
      case Opcode::Fault: return print_fault(operand(instruction, 0), instruction.number);
      case Opcode::For: return print_for(value);
      case Opcode::If: return print_if(instruction);
      default: return define(value, evaluate(value));
    }
  }

  void define(Value value, Expression expression) {
    const Instruction& instruction = kernel_[value];
    const std::string_view dtype = name_of(instruction.type.dtype);
    if (std::count(body_.dtypes.begin(), body_.dtypes.end(), dtype) == 0) body_.dtypes.push_back(dtype);

    const Opcode opcode = instruction.opcode;
    const bool is_atom =
        opcode == Opcode::Constant || opcode == Opcode::Parameter || opcode == Opcode::LaneIndex;
    const bool folds =
        usage_[value].foldable && instruction.name.empty() && expression.text.size() <= kLongestFolded;
    if (!is_atom && !folds) {
      std::string name = names_.fresh(instruction.name, default_name(instruction));
      line(formatted("const {} {} = {};", type_name(instruction.type), name, expression.text));
      expression = {std::move(name)};
    }
    values_[value] = {std::move(expression), instruction.type};
  }

  std::string default_name(const Instruction& instruction) const {
    if (instruction.opcode == Opcode::BlockIndex) return "block";
    if (instruction.opcode == Opcode::ThreadIndex) return "thread";
    if (instruction.buffer != ir::kNone) return buffers_[instruction.buffer];
    return instruction.type.dtype == DType::Bool ? "p" : "t";
  }

  Expression evaluate(Value value) {
    const Instruction& instruction = kernel_[value];
    const ir::Type type = instruction.type;
    switch (instruction.opcode) {
      case Opcode::Constant: return constant(instruction.literal);
      case Opcode::Parameter: return {body_.parameters[instruction.number].name};
      case Opcode::BlockIndex: return call(type_name(type), {block_index()});
      case Opcode::ThreadIndex: return call(type_name(type), {{"threadIdx.x"}});
      case Opcode::LaneIndex: return lane_index(type);
      case Opcode::Apply: return apply(value);
      case Opcode::Quotient: return quotient(instruction);
      case Opcode::Call: return operations_.lanewise(instruction.helper, operands(instruction));
      case Opcode::PhiloxWords:
        return call(formatted("philox_words<{}>", type.lanes),
                    {operand(instruction, 0).expression, operand(instruction, 1).expression});
      case Opcode::Half: return half(instruction);
      case Opcode::Lane: return lane_of(instruction);
      case Opcode::Join: return join_lanes(instruction);
      case Opcode::Interleave: return interleave(instruction);
      case Opcode::Load:
      case Opcode::LoadPattern:
      case Opcode::LoadRemote: return load(instruction);
      case Opcode::Read: return register_vector(instruction, 0);
      case Opcode::Shuffle:
        return call("shuffle", {operand(instruction, 0).whole(), operand(instruction, 1).expression});
      default: internal_error("opcode {} has no value", static_cast<int>(instruction.opcode));
    }
  }

  Expression block_index() const {
    const Expression in_grid{std::string(dialect_.block_index)};
    return kernel_.instances == 1 ? in_grid : infix(in_grid, "-", {body_.parameters.back().name});
  }

  Expression quotient(const Instruction& instruction) {
    if (instruction.operands.size() == 3)
      return operations_.lanewise("quotient_by_inverse", operands(instruction));
    const Instruction& divisor = kernel_[instruction.operands[1]];
    const std::int64_t constant = divisor.opcode == Opcode::Constant ? divisor.literal.integer() : 0;
    if (constant > 0 && !is_power_of_two(constant) && divisor.type.dtype == DType::I32 &&
        dialect_.helpers.defines("quotient_by"))
      return call(formatted("quotient_by<{}>", constant), {operand(instruction, 0).expression});
    return operations_.lanewise("quotient", operands(instruction));
  }

  Expression apply(Value value) {
    const Instruction& instruction = kernel_[value];
    std::vector<Operand> all = operands(instruction);
    if (instruction.op == graph::Op::Bitcast || instruction.op == graph::Op::CopySign) {
      all.back() = with_bits_showing(all.back());
    }
    return operations_.apply(instruction, std::move(all), usage_[value].may_overflow);
  }

  Operand with_bits_showing(const Operand& value) {
    const bool is_computed_float = value.type.dtype == DType::F32 || value.type.dtype == DType::F64;
    if (!kernel_.one_nan || !is_computed_float) return value;
    return {operations_.lanewise("one_nan", {value}), value.type};
  }

  static Expression lane_index(ir::Type type) {
    return call(formatted("lane_index<{}, {}>", name_of(type.dtype), type.lanes), {});
  }

  Expression half(const Instruction& instruction) const {
    if (instruction.type.lanes == 1) return lane_of(instruction);
    return call(formatted("half_of<{}>", instruction.number), {operand(instruction, 0).whole()});
  }

  Expression join_lanes(const Instruction& instruction) const {
    std::vector<Expression> lanes;
    for (const Operand& lane : operands(instruction)) lanes.push_back(lane.expression);
    return call(formatted("vector_of<{}>", name_of(instruction.type.dtype)), lanes);
  }

  Expression interleave(const Instruction& instruction) const {
    std::vector<Expression> vectors;
    for (const Operand& vector : operands(instruction)) vectors.push_back(vector.whole());
    return call(formatted("interleave<{}>", instruction.number), vectors);
  }

  Expression lane_of(const Instruction& instruction) const {
    const Expression vector = operand(instruction, 0).whole();
    const Expression lane = call("lane_of", {vector, {formatted("{}", instruction.number)}});
    return size_of(instruction.type.dtype) < 4 ? call(type_name(instruction.type), {lane}) : lane;
  }

  void print_declare(int index) {
    const ir::Buffer& buffer = kernel_.buffers[index];
    buffers_[index] = names_.fresh(buffer.name, "registers");
    line(formatted("{} {}{};", type_name({buffer.dtype, buffer.lanes}), buffers_[index],
                   buffer.count > 1 ? formatted("[{}]", buffer.count) : ""));
  }

  /// A buffer of one vector is a plain variable. Its index can only be 0, but may be a variable that must be
  /// used.
  Expression register_vector(const Instruction& instruction, int index) const {
    const std::string& name = buffers_[instruction.buffer];
    const std::string& subscript = operand(instruction, index).expression.text;
    if (kernel_.buffers[instruction.buffer].count > 1) return {formatted("{}[{}]", name, subscript)};
    const Opcode source = kernel_[instruction.operands[index]].opcode;
    return {source == Opcode::Constant || source == Opcode::For ? name
                                                                : formatted("(&{})[{}]", name, subscript)};
  }

  /// As `find_strided_loads` leaves it.
  static bool is_strided(const Instruction& load) {
    return load.opcode == Opcode::Load && load.operands.size() > 2;
  }

  Expression load_registers(const Instruction& instruction) {
    const Expression name{buffers_[instruction.buffer]};
    const Expression vectors = kernel_.buffers[instruction.buffer].count > 1 ? name : prefix("&", name);
    Operand offset = operand(instruction, 0);
    if (is_strided(instruction)) {
      return call(formatted("pick_strided<{}>", instruction.type.lanes),
                  {vectors, offset.expression, operand(instruction, 2).expression});
    }
    // Narrower elements are widened in a vector, and not in an array of scalars.
    if (dialect_.addresses_registers && offset.type.lanes == 1 &&
        size_of(instruction.type.dtype) >= size_of(DType::I32))
      return call(formatted("pick_run<{}>", instruction.type.lanes), {vectors, offset.expression});
    const ir::Type offsets{offset.type.dtype, instruction.type.lanes};
    if (offset.type.lanes != offsets.lanes) {
      offset = {operations_.lanewise_operator(
                    "+", {{offset.expression, offsets, true}, {lane_index(offsets), offsets}}),
                offsets};
    }
    return call(formatted("pick<{}>", name_of(instruction.type.dtype)), {vectors, offset.whole()});
  }

  Expression pointer(const Instruction& instruction) const {
    Expression name{buffers_[instruction.buffer]};
    if (instruction.opcode != Opcode::LoadRemote || kernel_.cluster == 1) return name;
    return call("in_block", {name, operand(instruction, 1).expression});
  }

  /// Where the access goes whose scalar offset is this operand.
  Expression address(const Expression& base, const Instruction& access, int index) const {
    const Instruction& offset = kernel_[access.operands[index]];
    if (offset.opcode == Opcode::ImmediateOffset)
      return infix(address(base, offset, 0), "+", operand(offset, 1).expression);
    const Expression& whole = operand(access, index).expression;
    return whole.text == "0" ? base : infix(base, "+", whole);
  }

  Expression element(const Expression& base, const Instruction& access, int index) const {
    if (kernel_[access.operands[index]].opcode == Opcode::ImmediateOffset)
      return prefix("*", address(base, access, index));
    return {formatted("{}[{}]", base.text, operand(access, index).expression.text)};
  }

  static std::string access(std::string_view helper, int lanes, int alignment) {
    return alignment >= lanes ? formatted("{}<{}>", helper, lanes)
                              : formatted("{}<{}, {}>", helper, lanes, alignment);
  }

  Expression load(const Instruction& instruction) {
    if (kernel_.buffers[instruction.buffer].space == ir::Space::Registers) return load_registers(instruction);
    const ir::Type type = instruction.type;
    return operations_.convert({load_stored(instruction), {stored_dtype(type.dtype), type.lanes}},
                               type.dtype);
  }

  Expression load_stored(const Instruction& instruction) const {
    const Expression base = pointer(instruction);
    const Operand& offset = operand(instruction, 0);
    const std::optional<Operand> mask =
        instruction.opcode == Opcode::LoadRemote ? std::nullopt : mask_of(instruction, 1);
    const int lanes = instruction.type.lanes;
    if (instruction.opcode == Opcode::LoadPattern) {
      const std::vector<Value> pattern(instruction.operands.begin() + 2, instruction.operands.end());
      const auto spell = [&](Value constant) { return std::to_string(kernel_[constant].literal.integer()); };
      return call(formatted("load_pattern<{}>", join(pattern, ", ", spell)),
                  {mask ? mask->expression : Expression{"true"}, address(base, instruction, 0)});
    }
    if (is_strided(instruction)) {
      return call(formatted("load_strided<{}>", lanes),
                  {address(base, instruction, 0), operand(instruction, 2).expression});
    }
    if (offset.type.lanes > 1) {
      return mask ? call("gather", {base, offset.whole(), mask->expression})
                  : call("gather", {base, offset.whole()});
    }
    if (mask) {
      const ir::Buffer& buffer = kernel_.buffers[instruction.buffer];
      const char* predicated = buffer.is_awaited && !buffer.aliased ? "load_awaited_if" : "load_if";
      return call(access(mask->is_scalar() ? predicated : "load_masked", lanes, instruction.alignment),
                  {mask->expression, address(base, instruction, 0)});
    }
    if (lanes == 1) return element(base, instruction, 0);
    return call(access("load", lanes, instruction.alignment), {address(base, instruction, 0)});
  }

  void print_store(const Instruction& instruction) {
    const bool is_global = kernel_.buffers[instruction.buffer].space == ir::Space::Global;
    const Operand source = is_global ? with_bits_showing(operand(instruction, 0)) : operand(instruction, 0);
    const Expression value = operations_.convert(source, stored_dtype(source.type.dtype));
    const Expression base = pointer(instruction);
    const Operand& offset = operand(instruction, 1);
    const std::optional<Operand> mask = mask_of(instruction, 2);
    const bool by_lane = mask && !mask->is_scalar();
    const int lanes = source.type.lanes;

    Expression store;
    if (instruction.op != graph::Op::Copy) {
      store = call(formatted("atomic_{}", graph::name_of(instruction.op)),
                   {address(base, instruction, 1), value});
    } else if (offset.type.lanes > 1) {
      store = by_lane ? call("scatter", {base, offset.whole(), value, mask->expression})
                      : call("scatter", {base, offset.whole(), value});
    } else if (by_lane) {
      store = call(access("store_masked", lanes, instruction.alignment),
                   {mask->expression, address(base, instruction, 1), value});
    } else if (lanes > 1) {
      store = call(access(instruction.streams ? "stream" : "store", lanes, instruction.alignment),
                   {address(base, instruction, 1), value});
    } else {
      store = {formatted("{} = {}", element(base, instruction, 1).text, value.text)};
    }
    line(mask && !by_lane ? formatted("if ({}) {};", mask->expression.text, store.text) : store.text + ";");
  }

  void print_copy(const Instruction& copy) {
    const std::optional<Operand> mask = mask_of(copy, 2);
    const Expression to = address(pointer(copy), copy, 0);
    const Expression from = address({buffers_[copy.number]}, copy, 1);
    line(call(formatted("copy_async<{}>", copy.type.lanes),
              {to, from, mask ? mask->expression : Expression{"true"}})
             .text +
         ";");
  }

  void line_if(const std::optional<Operand>& mask, const Expression& statement) {
    line(mask ? formatted("if ({}) {};", mask->expression.text, statement.text) : statement.text + ";");
  }

  void print_prefetch(const Instruction& prefetch) {
    line_if(mask_of(prefetch, 1), call("prefetch", {address(pointer(prefetch), prefetch, 0)}));
  }

  void print_store_async(const Instruction& store) {
    line_if(mask_of(store, 3), call("store_async", {operand(store, 0).expression,
                                                    address(pointer(store), store, 1),
                                                    operand(store, 2).expression,
                                                    {buffers_[store.number]}}));
  }

  Expression place(const Instruction& instruction) const {
    const ir::Buffer& buffer = kernel_.buffers[instruction.buffer];
    if (instruction.operands.empty()) return pointer(instruction);
    const bool is_variable = buffer.space == ir::Space::Registers && buffer.count == 1;
    Expression at =
        address(is_variable ? prefix("&", pointer(instruction)) : pointer(instruction), instruction, 0);
    if (!buffer.tiles) return at;
    const plan::TileLayout& tile = *buffer.tiles;
    return call(formatted("tile<{}, {}, {}, {}>", tile.rows, tile.depth, tile.chunk, tile.depth_is_inner),
                {at});
  }

  void print_tile_statement(Value value) {
    const Instruction& instruction = kernel_[value];
    const auto op = static_cast<ir::TileOp>(instruction.number);
    std::vector<std::string> constants;
    std::vector<Expression> arguments;
    for (const Operand& each : operands(instruction)) {
      if (std::ssize(constants) < count_constants(op)) {
        constants.push_back(each.expression.text);
      } else {
        arguments.push_back(each.expression);
      }
    }
    std::string helper(name_of(op));
    if (op == ir::TileOp::Multiply || op == ir::TileOp::MultiplyRegisters) {
      Multiplication multiplication = spell_multiplication(kernel_, instruction);
      helper = multiplication.helper;
      if (!multiplication.core.empty()) constants.insert(constants.begin(), multiplication.core);
      if (!multiplication.core.empty() &&
          std::ranges::count(body_.extensions, multiplication.definition) == 0)
        body_.extensions.push_back(std::move(multiplication.definition));
    }
    Expression statement =
        call(constants.empty() ? helper : formatted("{}<{}>", helper, join(constants, ", ")), arguments);
    if (has_result(op)) return define(value, std::move(statement));
    line(statement.text + ";");
  }

  void print_barrier(ir::Scope scope) {
    line(scope == ir::Scope::Cluster && kernel_.cluster > 1 ? "sync_cluster();" : "sync_block();");
  }

  void print_fault(const Operand& condition, int fault) {
    const Expression test =
        condition.is_scalar() ? condition.expression : call("any", {condition.expression});
    const std::string_view message = name_of(static_cast<graph::Fault>(fault)).message;
    line(dialect_.traps ? formatted("if ({}) trap(\"{}\");", test.text, message)
                        : formatted("if ({}) return {};  // {}", test.text, fault, message));
  }

  void print_for(Value value) {
    const Instruction& loop = kernel_[value];
    const std::string counter = names_.fresh(loop.name, "i");
    values_[value] = {{counter}, loop.type};
    std::int64_t unroll = loop.unroll;
    if (unroll == ir::kUnrollAll) {
      unroll = kernel_[loop.operands[1]].literal.integer() - kernel_[loop.operands[0]].literal.integer();
    }
    // GCC refuses a greater count.
    line(formatted("{} {}", dialect_.unroll, std::clamp<std::int64_t>(unroll, 1, 65534)));
    line(formatted("for ({0} {1} = {2}; {1} < {3}; ++{1}) {{", type_name(loop.type), counter,
                   operand(loop, 0).expression.text, operand(loop, 1).expression.text));
    print_nested(loop.body);
    line("}");
  }

  void print_if(const Instruction& branch) {
    line(formatted("if ({}) {{", operand(branch, 0).expression.text));
    print_nested(branch.body);
    if (std::any_of(branch.otherwise.begin(), branch.otherwise.end(),
                    [&](Value v) { return usage_[v].live; })) {
      line("} else {");
      print_nested(branch.otherwise);
    }
    line("}");
  }

  const ir::Kernel& kernel_;
  const Dialect& dialect_;
  const std::vector<Usage> usage_;
  Names names_;
  Operations operations_;
  std::vector<Operand> values_;
  std::vector<std::string> buffers_;  // their names
  Body body_;
  std::size_t depth_ = 1;
};

}  // namespace

Body print_body(const ir::Kernel& kernel, const Dialect& dialect) {
  return BodyPrinter(kernel, dialect).print();
}

}  // namespace surefuse::emit

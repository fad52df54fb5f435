// Turns one statement into an instruction. Its modifiers and operands are taken one by one, and any that is
// left over makes the instruction unsupported, so nothing can be ignored by accident.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "sim/decode/symbols.h"
#include "sim/program.h"

namespace surefuse::sim {

class Decoder {
 public:
  using Words = std::initializer_list<std::string_view>;

  Decoder(Symbols& symbols, const ptx::Statement& statement);

  Instruction instruction;
  Symbols& symbols;

  std::string_view opcode() const { return statement_.opcode; }
  [[noreturn]] void unsupported() const;
  void require(bool supported) const;
  /// Refuses the instruction unless the file's target is one such as sm_90a.
  void require_specific_target() const;
  void finish();

  // Modifiers.
  bool take(std::string_view modifier);
  /// The index of whichever is present.
  std::optional<uint8_t> take_any(Words modifiers);
  uint8_t take_one(Words modifiers);
  /// The rest of the modifier that starts so, such as "128k16" of `.m64n128k16`.
  std::string_view take_suffix(std::string_view prefix);
  std::optional<Type> peek_type() const;
  Type take_type();
  Type take_type(std::initializer_list<Type> allowed);
  std::optional<Space> take_space();
  uint32_t take_vector_width();
  bool take_rounding();
  /// Sets the instruction's order and scope, where the statement gives them.
  void take_order_and_scope(Order order, Scope scope);
  /// Cache operators and eviction policies change no result. Returns whether a policy follows the other
  /// operands.
  bool take_cache_hints();

  // Operands, from left to right.
  size_t operands_left() const { return statement_.operands.size() - next_operand_; }
  const ptx::Operand* peek_operand() const;
  const ptx::Operand& next_operand();
  const std::string& next_name();
  void output();
  /// `a` or `a|b`; two outputs either way.
  void output_pair();
  /// A list in braces; one item needs none.
  void outputs(uint32_t count);
  Row input(Type type);
  void input_or(Type type, uint64_t absent);
  void inputs(Type type, uint32_t count);
  /// The first input, in the instruction's space.
  void address();
  /// A further address, as an input that already includes its offset.
  Row extra_address(Space space);
  /// `[map, {x, y}]`. Returns the map's address, and adds to `coordinates`.
  Row tensor_address(uint32_t rank, std::vector<Row>& coordinates);
  /// An operand that must be an integer literal in this range.
  int64_t immediate(int64_t least, int64_t most);
  /// Gives the instruction `Flow::Bits`.
  void moves_bits(uint32_t inputs, Type result);
  /// The mask of lanes that take part in a collective; all of them, if the statement has no more operands.
  void collective(Collective run, bool aligned);

  const std::vector<ptx::Operand>& next_list(uint32_t count);
  Row read(const ptx::Operand& operand, Type type);
  Row written(const ptx::Operand& operand);
  /// Returns the row.
  Row add_input(Row row);
  void add_output(Row row);

 private:
  /// An operand in brackets, with so many items.
  const std::vector<ptx::Operand>& next_brackets(size_t count);
  std::pair<Row, uint64_t> base_and_offset(const ptx::Operand& term, Space space);
  Row add_address(const ptx::Operand& term, Space space);
  /// Adds an instruction before this one, and returns the row of its result.
  Row emit_before(Handler run, Row a, Row b);
  void emit(const Instruction& finished);

  const ptx::Statement& statement_;
  std::vector<std::string_view> modifiers_;
  size_t next_operand_ = 0;
};

}  // namespace surefuse::sim

// Comparisons and selections.
#include "sim/instructions/floats.h"
#include "sim/instructions/lanewise.h"
#include "sim/instructions/opcodes.h"

namespace surefuse::sim {
namespace {

// `Mode::variant` holds the relations for which the comparison is true, and above them the truth table that
// combines the comparison with the last operand.
enum Relation : uint8_t { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
constexpr int kTableShift = 4;

uint8_t take_comparison(Decoder& d) {
  // In this order, each one's position is its set of relations, less one.
  const uint8_t index = d.take_one({"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu",
                                    "gtu", "neu", "geu", "lo", "ls", "hi", "hs"});
  constexpr uint8_t kFirstUnsigned = 14;
  constexpr uint8_t kUnsigned[] = {Less, Less | Equal, Greater, Greater | Equal};
  constexpr uint8_t kTables[] = {0b1000, 0b1110, 0b0110};
  const uint8_t relations = index < kFirstUnsigned ? index + 1 : kUnsigned[index - kFirstUnsigned];
  return relations | kTables[d.take_any({"and", "or", "xor"}).value_or(0)] << kTableShift;
}

template <class T>
bool holds(Mode mode, T a, T b) {
  return (mode.variant & (a < b ? Less : a == b ? Equal : a > b ? Greater : Unordered)) != 0;
}

bool combined(Mode mode, bool comparison, bool other) {
  return has(mode.variant >> kTableShift, 2 * comparison + other);
}

/// For a packed type, the results for its two halves; otherwise the result and its opposite.
Two compare(Mode mode, uint64_t a, uint64_t b, bool other) {
  const Type type = mode.source_type;
  const auto element = [&](int shift) {
    if (is_float(type))
      return holds(mode, decode_operand(mode, format_of(type), a >> shift),
                   decode_operand(mode, format_of(type), b >> shift));
    const uint64_t x = extend(a, 8 * bytes_of(type), is_signed(type));
    const uint64_t y = extend(b, 8 * bytes_of(type), is_signed(type));
    return is_signed(type) ? holds(mode, static_cast<int64_t>(x), static_cast<int64_t>(y))
                           : holds(mode, x, y);
  };
  const bool first = element(0);
  return {combined(mode, first, other), combined(mode, is_pair(type) ? element(16) : !first, other)};
}

void take_compared(Decoder& d) {
  Mode& mode = d.instruction.mode;
  mode.variant = take_comparison(d);
  mode.flush = d.take("ftz");
  mode.source_type = d.take_type();
  d.require(mode.source_type != Type::Pred && mode.source_type != Type::TF32 &&
            mode.source_type <= Type::F64 && mode.source_type != Type::U16x2 &&
            mode.source_type != Type::S16x2);
  d.input(mode.source_type);
  d.input(mode.source_type);
  d.input_or(Type::Pred, 1);
}

void decode_setp(Decoder& d) {
  d.output_pair();
  take_compared(d);
  Instruction& instruction = d.instruction;
  const Type type = instruction.mode.source_type;
  const bool is_plain = instruction.out[1] == kNoRow && instruction.in[2] == d.symbols.constant(1) &&
                        instruction.mode.variant >> kTableShift == 0b1000 && !instruction.mode.flush &&
                        !is_half(type);
  const auto choose_plain = [&]<class T>(T) {
    instruction.run = handler_of([](Mode mode, T a, T b) { return holds(mode, a, b); });
  };
  if (!is_plain) {
    instruction.run =
        handler_of([](Mode mode, uint64_t a, uint64_t b, bool other) { return compare(mode, a, b, other); });
  } else if (is_float(type)) {
    with_float(d, type, choose_plain);
  } else {
    with_integer(d, type, choose_plain);
  }
}

void decode_set(Decoder& d) {
  d.instruction.mode.type = d.take_type();
  d.output();
  take_compared(d);
  d.instruction.run = handler_of([](Mode mode, uint64_t a, uint64_t b, bool other) {
    const Two results = compare(mode, a, b, other);
    const uint64_t truth = is_float(mode.type) ? encode_float(format_of(mode.type), 1) : ~uint64_t{0};
    if (!is_pair(mode.source_type)) return results.first * truth;
    return (results.first | results.second << 16) * (truth & 0xffff);
  });
}

void take_choices(Decoder& d) {
  const Type type = d.take_type();
  d.output();
  d.input(type);
  d.input(type);
}

void decode_selp(Decoder& d) {
  take_choices(d);
  d.input(Type::Pred);
  d.instruction.flow = Flow::Select;
  d.instruction.run =
      handler_of([](uint64_t a, uint64_t b, uint64_t condition) { return b ^ ((a ^ b) & -(condition & 1)); });
}

void decode_slct(Decoder& d) {
  take_choices(d);
  d.instruction.mode.flush = d.take("ftz");
  const Type type = d.take_type({Type::S32, Type::F32});
  d.input(type);
  const auto by_integer = [](uint64_t a, uint64_t b, int32_t c) { return c >= 0 ? a : b; };
  const auto by_float = [](Mode mode, uint64_t a, uint64_t b, float c) {
    return flushed(mode, c) >= 0 ? a : b;
  };
  d.instruction.run = type == Type::S32 ? handler_of(by_integer) : handler_of(by_float);
}

constexpr Opcode kOpcodes[] = {
    {"setp", decode_setp}, {"set", decode_set}, {"selp", decode_selp}, {"slct", decode_slct}};

}  // namespace

Opcodes compare_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim

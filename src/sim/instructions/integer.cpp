// Integer arithmetic. What is the same in the low bits at any width is done in 64 bits.
#include <algorithm>
#include <limits>

#include "sim/instructions/lanewise.h"
#include "sim/instructions/opcodes.h"

namespace surefuse::sim {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

enum Part : uint8_t { Low, High, Wide };

template <class T>
uint64_t high_product(T a, T b) {
  if constexpr (sizeof(T) < 8) {
    return to_bits(a) * to_bits(b) >> (8 * sizeof(T));
  } else {
    using Product = std::conditional_t<std::is_signed_v<T>, Int128, Uint128>;
    return static_cast<uint64_t>(Product{a} * b >> 64);
  }
}

int32_t saturated(int64_t value) {
  return static_cast<int32_t>(std::clamp<int64_t>(value, INT32_MIN, INT32_MAX));
}

Type take_integer_type(Decoder& d) {
  const Type type = d.instruction.mode.type = d.take_type();
  d.require(is_integer(type) && bytes_of(type) > 1);
  return type;
}

bool is_packed(const Decoder& d) { return d.peek_type() == Type::U16x2 || d.peek_type() == Type::S16x2; }

template <class Operation>
uint32_t on_halves(Mode mode, uint32_t a, uint32_t b, Operation operation) {
  const auto half = [&](int shift) {
    const auto value = [&](uint32_t bits) {
      return static_cast<int64_t>(extend(bits >> shift, 16, mode.type == Type::S16x2));
    };
    return static_cast<uint32_t>(operation(value(a), value(b)) & 0xffff) << shift;
  };
  return half(0) | half(16);
}

// Extended precision. The carry flag is a row like any other.

Two add_with_carry(Mode mode, uint64_t a, uint64_t b, bool carry) {
  const uint32_t bits = 8 * bytes_of(mode.type);
  const Uint128 sum = Uint128{a & low_bits(bits)} + (b & low_bits(bits)) + carry;
  return {static_cast<uint64_t>(sum), static_cast<uint64_t>(sum >> bits)};
}

void take_carry_operands(Decoder& d, int inputs, bool carries_out) {
  d.output();
  d.add_output(carries_out ? d.symbols.carry() : kNoRow);
  for (int i = 0; i < inputs; ++i) d.input(Type::B64);
  d.add_input(d.opcode().ends_with('c') ? d.symbols.carry() : d.symbols.constant(0));
}

void decode_add_or_sub(Decoder& d) {
  const bool subtracts = d.opcode().starts_with("sub");
  if (is_packed(d) && d.opcode() == "add") {
    d.instruction.mode.type = d.take_type();
    return lanewise(d,
                    [](Mode mode, uint32_t a, uint32_t b) { return on_halves(mode, a, b, std::plus<>()); });
  }
  const Type type = take_integer_type(d);
  if (const bool carries_out = d.take("cc"); carries_out || d.opcode().ends_with('c')) {
    take_carry_operands(d, 2, carries_out);
    const auto add = [](Mode mode, uint64_t a, uint64_t b, bool carry) {
      return add_with_carry(mode, a, b, carry);
    };
    const auto subtract = [](Mode mode, uint64_t a, uint64_t b, bool borrow) {
      const Two sum = add_with_carry(mode, a, ~b, !borrow);
      return Two{sum.first, sum.second ^ 1};
    };
    d.instruction.run = subtracts ? handler_of(subtract) : handler_of(add);
  } else if (type == Type::S32 && d.take("sat")) {
    d.instruction.mode.variant = subtracts;
    lanewise(d,
             [](Mode mode, int32_t a, int32_t b) { return saturated(a + (mode.variant ? -int64_t{b} : b)); });
  } else {
    d.instruction.flow = Flow::Sum;
    d.instruction.result_bits = static_cast<uint8_t>(8 * bytes_of(type));
    if (subtracts) return lanewise(d, [](uint64_t a, uint64_t b) { return a - b; });
    lanewise(d, [](uint64_t a, uint64_t b) { return a + b; });
  }
}

void decode_mul(Decoder& d) {
  const uint8_t part = d.take_one({"lo", "hi", "wide"});
  const Type type = take_integer_type(d);
  if (part == Low) return lanewise(d, [](uint64_t a, uint64_t b) { return a * b; });
  with_integer(d, type, [&]<class T>(T) {
    if (part == High) return lanewise(d, [](T a, T b) { return high_product(a, b); });
    d.require(sizeof(T) < 8);
    lanewise(d, [](T a, T b) { return to_bits(a) * to_bits(b); });
  });
}

void decode_mad(Decoder& d) {
  const uint8_t part = d.instruction.mode.variant = d.take_one({"lo", "hi", "wide"});
  const Type type = take_integer_type(d);
  const bool carries_out = d.take("cc");
  if (part == High && type == Type::S32 && d.take("sat")) {
    d.require(!carries_out && d.opcode() == "mad");
    return lanewise(d, [](int32_t a, int32_t b, int32_t c) { return saturated((int64_t{a} * b >> 32) + c); });
  }
  with_integer(d, type, [&]<class T>(T) {
    if (carries_out || d.opcode() == "madc") {
      d.require(part != Wide);
      take_carry_operands(d, 3, carries_out);
      d.instruction.run = handler_of([](Mode mode, T a, T b, uint64_t c, bool carry) {
        return add_with_carry(mode, mode.variant == High ? high_product(a, b) : to_bits(a) * to_bits(b), c,
                              carry);
      });
    } else if (part == High) {
      lanewise(d, [](T a, T b, uint64_t c) { return high_product(a, b) + c; });
    } else {
      d.require(part == Low || sizeof(T) < 8);
      lanewise(d, [](T a, T b, uint64_t c) { return to_bits(a) * to_bits(b) + c; });
    }
  });
}

void decode_product24(Decoder& d) {
  Mode& mode = d.instruction.mode;
  mode.variant = d.take_one({"lo", "hi"});
  mode.type = d.take_type({Type::U32, Type::S32});
  mode.saturate = d.opcode() == "mad24" && mode.variant == High && mode.type == Type::S32 && d.take("sat");
  d.output();
  d.input(Type::B32);
  d.input(Type::B32);
  d.add_input(d.opcode() == "mad24" ? d.read(d.next_operand(), Type::B32) : d.symbols.constant(0));
  d.instruction.run = handler_of([](Mode mode, uint32_t a, uint32_t b, int32_t c) {
    const uint64_t product = extend(a, 24, is_signed(mode.type)) * extend(b, 24, is_signed(mode.type));
    const int64_t sum = int64_t{static_cast<int32_t>(product >> (mode.variant == High ? 16 : 0))} + c;
    return mode.saturate ? saturated(sum) : static_cast<int32_t>(sum);
  });
}

// PTX leaves division by zero to the machine; a GPU gives all ones.
void decode_div_or_rem(Decoder& d) {
  d.instruction.mode.variant = d.opcode() == "rem";
  with_integer(d, take_integer_type(d), [&]<class T>(T) {
    lanewise(d, [](Mode mode, T a, T b) {
      if (b == 0) return ~uint64_t{0};
      if (std::is_signed_v<T> && b == static_cast<T>(-1)) return mode.variant ? 0 : -to_bits(a);
      return to_bits(static_cast<T>(mode.variant ? a % b : a / b));
    });
  });
}

template <class T>
T extreme(Mode mode, T a, T b) {
  const T chosen = mode.variant ? std::max(a, b) : std::min(a, b);
  return mode.relu ? std::max(chosen, T{0}) : chosen;
}

void decode_min_or_max(Decoder& d) {
  d.instruction.mode.variant = d.opcode() == "max";
  d.instruction.mode.relu = d.take("relu");
  if (is_packed(d)) {
    d.instruction.mode.type = d.take_type();
    return lanewise(d, [](Mode mode, uint32_t a, uint32_t b) {
      return on_halves(mode, a, b, [&](int64_t x, int64_t y) { return extreme(mode, x, y); });
    });
  }
  with_integer(d, take_integer_type(d),
               [&]<class T>(T) { lanewise(d, [](Mode mode, T a, T b) { return extreme(mode, a, b); }); });
}

void decode_abs(Decoder& d) {
  with_integer(d, d.take_type({Type::S16, Type::S32, Type::S64}),
               [&]<class T>(T) { lanewise(d, [](T a) { return a > 0 ? to_bits(a) : -to_bits(a); }); });
}

void decode_neg(Decoder& d) {
  take_integer_type(d);
  lanewise(d, [](uint64_t a) { return -a; });
}

void decode_sad(Decoder& d) {
  with_integer(d, take_integer_type(d), [&]<class T>(T) {
    lanewise(d, [](T a, T b, uint64_t c) { return to_bits(std::max(a, b)) - to_bits(std::min(a, b)) + c; });
  });
}

/// The one video instruction that nvcc uses, for `__vabsdiffu4`, `__vsadu2` and their like.
void decode_absolute_differences(Decoder& d) {
  d.instruction.mode.type = d.opcode() == "vabsdiff4" ? Type::U8 : Type::U16;
  d.instruction.mode.variant = d.take("add");
  for (int i = 0; i < 3; ++i) d.take_type({Type::U32});
  lanewise(d, [](Mode mode, uint32_t a, uint32_t b, uint64_t sum) {
    const uint32_t width = 8 * bytes_of(mode.type);
    uint64_t packed = 0;
    for (uint32_t shift = 0; shift < 32; shift += width) {
      const uint64_t x = a >> shift & low_bits(width);
      const uint64_t y = b >> shift & low_bits(width);
      const uint64_t difference = std::max(x, y) - std::min(x, y);
      sum += difference;
      packed |= difference << shift;
    }
    return mode.variant ? sum : packed;
  });
}

/// `dp4a` multiplies four bytes by four; `dp2a` two halves by the low or the high two bytes.
void decode_dot_product(Decoder& d) {
  Mode& mode = d.instruction.mode;
  mode.variant = d.opcode() == "dp4a" ? uint8_t{Wide} : d.take_one({"lo", "hi"});
  mode.type = d.take_type({Type::U32, Type::S32});
  mode.source_type = d.take_type({Type::U32, Type::S32});
  lanewise(d, [](Mode mode, uint32_t a, uint32_t b, uint64_t sum) {
    const uint32_t width = mode.variant == Wide ? 8 : 16;
    if (mode.variant == High) b >>= 16;
    for (uint32_t i = 0; i < 32 / width; ++i) {
      sum += extend(a >> (i * width), width, is_signed(mode.type)) *
             extend(b >> (i * 8), 8, is_signed(mode.source_type));
    }
    return sum;
  });
}

constexpr Opcode kOpcodes[] = {
    {"add", decode_add_or_sub},
    {"addc", decode_add_or_sub},
    {"sub", decode_add_or_sub},
    {"subc", decode_add_or_sub},
    {"mul", decode_mul},
    {"mad", decode_mad},
    {"madc", decode_mad},
    {"mul24", decode_product24},
    {"mad24", decode_product24},
    {"div", decode_div_or_rem},
    {"rem", decode_div_or_rem},
    {"min", decode_min_or_max},
    {"max", decode_min_or_max},
    {"abs", decode_abs},
    {"neg", decode_neg},
    {"sad", decode_sad},
    {"dp4a", decode_dot_product},
    {"dp2a", decode_dot_product},
    {"vabsdiff2", decode_absolute_differences},
    {"vabsdiff4", decode_absolute_differences},
};

}  // namespace

Opcodes integer_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim

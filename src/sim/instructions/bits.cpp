// Logic, shifts, bit fields and byte permutations.
#include <algorithm>

#include "sim/instructions/lanewise.h"
#include "sim/instructions/opcodes.h"

namespace surefuse::sim {
namespace {

Type take_bit_type(Decoder& d) {
  return d.instruction.mode.type = d.take_type({Type::Pred, Type::B16, Type::B32, Type::B64});
}
Type take_word_type(Decoder& d) {
  return d.instruction.mode.type =
             d.take_type({Type::B32, Type::B64, Type::U32, Type::U64, Type::S32, Type::S64});
}
uint32_t width_of(Mode mode) { return 8 * bytes_of(mode.type); }

void decode_logic(Decoder& d) {
  d.moves_bits(d.opcode() == "not" ? 1 : 2, take_bit_type(d));
  if (d.opcode() == "not") return lanewise(d, [](uint64_t a) { return ~a; });
  if (d.opcode() == "xor") return lanewise(d, [](uint64_t a, uint64_t b) { return a ^ b; });
  if (d.opcode() == "and") return lanewise(d, [](uint64_t a, uint64_t b) { return a & b; });
  lanewise(d, [](uint64_t a, uint64_t b) { return a | b; });
}

void decode_cnot(Decoder& d) {
  with_integer(d, take_bit_type(d), [&]<class T>(T) { lanewise(d, [](T a) { return a == 0; }); });
}

uint32_t look_up(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
  uint32_t result = 0;
  for (int row = 0; row < 8; ++row) {
    if (has(table, row)) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
  }
  return result;
}

void decode_lop3(Decoder& d) {
  d.take_type({Type::B32});
  const std::optional<uint8_t> combine = d.take_any({"and", "or"});
  if (!combine) {
    d.moves_bits(3, Type::B32);
    return lanewise(
        d, [](uint32_t a, uint32_t b, uint32_t c, uint32_t table) { return look_up(a, b, c, table); });
  }
  d.instruction.mode.variant = *combine;
  d.output_pair();
  for (int i = 0; i < 5; ++i) d.input(Type::B32);
  d.instruction.run = handler_of([](Mode mode, uint32_t a, uint32_t b, uint32_t c, uint32_t table, bool q) {
    const uint32_t result = look_up(a, b, c, table);
    return Two{result, mode.variant ? result != 0 || q : result != 0 && q};
  });
}

void decode_shl(Decoder& d) {
  d.moves_bits(1, d.take_type({Type::B16, Type::B32, Type::B64}));
  lanewise(d, [](uint64_t a, uint32_t count) { return count < 64 ? a << count : 0; });
}

void decode_shr(Decoder& d) {
  const Type type = d.take_type();
  d.moves_bits(1, type);
  with_integer(d, type, [&]<class T>(T) {
    lanewise(d, [](T a, uint32_t count) {
      constexpr uint32_t kLast = 8 * sizeof(T) - 1;
      return static_cast<T>(count > kLast && std::is_unsigned_v<T> ? 0 : a >> std::min(count, kLast));
    });
  });
}

void decode_shf(Decoder& d) {
  d.instruction.mode.variant = d.take_one({"r", "l"});
  d.instruction.mode.saturate = d.take_one({"wrap", "clamp"}) == 1;
  d.take_type({Type::B32});
  lanewise(d, [](Mode mode, uint32_t low, uint32_t high, uint32_t count) {
    const uint64_t both = uint64_t{high} << 32 | low;
    count = mode.saturate ? std::min(count, 32U) : count % 32;
    return both >> (mode.variant ? 32 - count : count);
  });
}

void decode_count(Decoder& d) {
  with_integer(d, d.take_type({Type::B32, Type::B64}), [&]<class T>(T) {
    using Bits = std::make_unsigned_t<T>;
    if (d.opcode() == "popc") return lanewise(d, [](Bits a) { return std::popcount(a); });
    lanewise(d, [](Bits a) { return std::countl_zero(a); });
  });
}

void decode_brev(Decoder& d) {
  take_word_type(d);
  lanewise(d, [](Mode mode, uint64_t a) {
    uint64_t reversed = 0;
    for (uint32_t left = width_of(mode); left > 0; --left, a >>= 1) reversed = reversed << 1 | (a & 1);
    return reversed;
  });
}

void decode_bfind(Decoder& d) {
  d.instruction.mode.variant = d.take("shiftamt");
  take_word_type(d);
  lanewise(d, [](Mode mode, uint64_t a) {
    a = extend(a, width_of(mode), is_signed(mode.type));
    if (is_signed(mode.type) && static_cast<int64_t>(a) < 0) a = ~a;
    const auto position = static_cast<uint32_t>(63 - std::countl_zero(a));
    return mode.variant && a != 0 ? width_of(mode) - 1 - position : position;
  });
}

void decode_fns(Decoder& d) {
  d.take_type({Type::B32});
  lanewise(d, [](uint32_t mask, uint32_t base, int32_t offset) -> int32_t {
    if (base >= 32) return -1;
    auto position = static_cast<int32_t>(base);
    if (offset == 0) return has(mask, position) ? position : -1;
    const int step = offset > 0 ? 1 : -1;
    for (; position >= 0 && position < 32; position += step) {
      if (has(mask, position) && (offset -= step) == 0) return position;
    }
    return -1;
  });
}

void decode_bfe(Decoder& d) {
  d.moves_bits(1, take_word_type(d));
  lanewise(d, [](Mode mode, uint64_t a, uint8_t position, uint8_t length) -> uint64_t {
    if (length == 0) return 0;
    const uint32_t width = width_of(mode);
    if (position >= width) return is_signed(mode.type) ? extend(a >> (width - 1), 1, true) : 0;
    return extend(a >> position, std::min<uint32_t>(length, width - position), is_signed(mode.type));
  });
}

void decode_bfi(Decoder& d) {
  d.moves_bits(2, take_word_type(d));
  lanewise(d, [](uint64_t field, uint64_t into, uint8_t position, uint8_t length) {
    if (position >= 64) return into;
    const uint64_t mask = low_bits(length) << position;
    return (into & ~mask) | (field << position & mask);
  });
}

void decode_szext(Decoder& d) {
  d.instruction.mode.saturate = d.take_one({"wrap", "clamp"}) == 1;
  d.instruction.mode.type = d.take_type({Type::U32, Type::S32});
  lanewise(d, [](Mode mode, uint32_t a, uint32_t count) {
    count = mode.saturate ? std::min(count, 32U) : count % 32;
    return count == 0 ? 0 : extend(a, count, is_signed(mode.type));
  });
}

void decode_bmsk(Decoder& d) {
  d.instruction.mode.saturate = d.take_one({"wrap", "clamp"}) == 1;
  d.take_type({Type::B32});
  lanewise(d, [](Mode mode, uint32_t position, uint32_t length) {
    return mode.saturate ? low_bits(length) << std::min(position, 32U)
                         : low_bits(length % 32) << position % 32;
  });
}

uint32_t permute(uint32_t low, uint32_t high, uint32_t selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i, selectors >>= 4) {
    const auto byte = static_cast<int8_t>(bytes >> (8 * (selectors & 7)));
    result |= uint32_t{static_cast<uint8_t>(selectors & 8 ? byte >> 7 : byte)} << (8 * i);
  }
  return result;
}

void decode_prmt(Decoder& d) {
  d.moves_bits(2, d.take_type({Type::B32}));
  const std::optional<uint8_t> pattern = d.take_any({"f4e", "b4e", "rc8", "ecl", "ecr", "rc16"});
  if (!pattern)
    return lanewise(d, [](uint32_t a, uint32_t b, uint32_t selectors) { return permute(a, b, selectors); });
  d.instruction.mode.variant = *pattern;
  lanewise(d, [](Mode mode, uint32_t a, uint32_t b, uint32_t choice) {
    static constexpr uint16_t kSelectors[6][4] = {
        {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123}, {0x0000, 0x1111, 0x2222, 0x3333},
        {0x3210, 0x3211, 0x3222, 0x3333}, {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232},
    };
    return permute(a, b, kSelectors[mode.variant][choice % 4]);
  });
}

constexpr Opcode kOpcodes[] = {
    {"and", decode_logic},   {"or", decode_logic},   {"xor", decode_logic}, {"not", decode_logic},
    {"cnot", decode_cnot},   {"lop3", decode_lop3},  {"shl", decode_shl},   {"shr", decode_shr},
    {"shf", decode_shf},     {"popc", decode_count}, {"clz", decode_count}, {"brev", decode_brev},
    {"bfind", decode_bfind}, {"fns", decode_fns},    {"bfe", decode_bfe},   {"bfi", decode_bfi},
    {"szext", decode_szext}, {"bmsk", decode_bmsk},  {"prmt", decode_prmt},
};

}  // namespace

Opcodes bit_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim

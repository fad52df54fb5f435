// `cvt`, between every pair of types.
#include "sim/instructions/floats.h"
#include "sim/instructions/lanewise.h"
#include "sim/instructions/opcodes.h"

namespace surefuse::sim {
namespace {

uint32_t bits_of(Type type) { return 8 * bytes_of(type); }

uint64_t source_integer(Mode mode, uint64_t bits) {
  return extend(bits, bits_of(mode.source_type), is_signed(mode.source_type));
}
bool is_negative(Mode mode, uint64_t value) {
  return is_signed(mode.source_type) && static_cast<int64_t>(value) < 0;
}
uint64_t largest_of(Type type) { return low_bits(bits_of(type) - is_signed(type)); }
uint64_t least_of(Type type) { return is_signed(type) ? ~largest_of(type) : 0; }

/// In a conversion, `.ftz` applies only to f32.
Mode for_type(Mode mode, Type type) {
  mode.flush &= type == Type::F32;
  return mode;
}

double source_float(Mode mode, uint64_t bits) {
  return decode_operand(for_type(mode, mode.source_type), format_of(mode.source_type), bits);
}

double rounded_to_integer(Rounding rounding, double value) {
  switch (rounding) {
    case Rounding::Zero: return std::trunc(value);
    case Rounding::Down: return std::floor(value);
    case Rounding::Up: return std::ceil(value);
    default: return std::nearbyint(value);
  }
}

uint64_t saturate_integer(Mode mode, uint64_t bits) {
  const uint64_t value = source_integer(mode, bits);
  if (!is_negative(mode, value)) return std::min(value, largest_of(mode.type));
  return is_signed(mode.type) ? std::max(value, least_of(mode.type)) : 0;
}

uint64_t integer_to_float(Mode mode, uint64_t bits) {
  const uint64_t value = source_integer(mode, bits);
  const bool negative = is_negative(mode, value);
  if (mode.saturate) return encode_float(format_of(mode.type), value != 0 && !negative);
  return encode_scaled(format_of(mode.type), negative, negative ? -value : value, 0, mode.rounding);
}

uint64_t float_to_integer(Mode mode, uint64_t bits) {
  const double value = rounded_to_integer(mode.rounding, source_float(mode, bits));
  const uint32_t width = bits_of(mode.type);
  if (std::isnan(value)) {
    return mode.source_type == Type::F64 || width == 64
               ? extend(uint64_t{1} << (width - 1), width, is_signed(mode.type))
               : 0;
  }
  if (value >= static_cast<double>(largest_of(mode.type))) return largest_of(mode.type);
  if (value <= static_cast<double>(static_cast<int64_t>(least_of(mode.type)))) return least_of(mode.type);
  return value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value)) : static_cast<uint64_t>(value);
}

/// To or from f64, a NaN keeps its sign and the top of its payload.
uint64_t convert_nan(Mode mode, uint64_t bits) {
  const FloatFormat from = format_of(mode.source_type);
  const FloatFormat to = format_of(mode.type);
  if (for_type(mode, mode.source_type).flush) bits = from.nan();
  const uint64_t payload = bits << (64 - from.fraction_bits) >> (64 - to.fraction_bits);
  return ((bits & from.sign()) != 0 ? to.sign() : 0) | (to.largest() + 1) | to.smallest_normal() / 2 |
         payload;
}

/// A NaN is cut and limited like an infinity, and may become one.
uint32_t tf32_rounded_away(Mode mode, uint32_t bits) {
  constexpr int kCut = kF32.fraction_bits - kTF32.fraction_bits;
  const auto value = from_bits<float>(bits);
  const uint64_t kept = std::isnan(value) ? (bits >> kCut) - mode.finite
                                          : encode_float(kTF32, value, mode.rounding, mode.finite);
  return static_cast<uint32_t>(kept << kCut);
}

/// `Mode::variant` says whether to round to an integer.
uint64_t float_to_float(Mode mode, uint64_t bits) {
  double value = source_float(mode, bits);
  if (mode.variant != 0) value = rounded_to_integer(mode.rounding, value);
  if (std::isnan(value) && !mode.saturate && (mode.type == Type::F64 || mode.source_type == Type::F64))
    return convert_nan(mode, bits);
  const uint64_t result = encode_result(for_type(mode, mode.type), format_of(mode.type), value);
  return mode.type == Type::TF32 ? result << (kF32.fraction_bits - kTF32.fraction_bits) : result;
}

uint64_t two_to_pair(Mode mode, uint64_t high, uint64_t low) {
  return float_to_float(mode, high) << bits_of(mode.type) / 2 | float_to_float(mode, low);
}

uint32_t nearest_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? kBF16.nan() : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

void decode_integer_conversion(Decoder& d) {
  Mode& mode = d.instruction.mode;
  if (mode.saturate) return lanewise(d, [](Mode mode, uint64_t a) { return saturate_integer(mode, a); });
  d.moves_bits(1, mode.type);
  // One extension does for both types, unless a signed value widens into an unsigned type below 64 bits.
  const bool narrows = bits_of(mode.type) <= bits_of(mode.source_type);
  if (!narrows && is_signed(mode.source_type) && is_unsigned(mode.type)) {
    return lanewise(d, [](Mode mode, uint64_t a) { return source_integer(mode, a) & largest_of(mode.type); });
  }
  const Type binding = narrows ? mode.type : mode.source_type;
  if (binding == Type::U8) return lanewise(d, [](uint8_t a) { return a; });
  if (binding == Type::S8) return lanewise(d, [](int8_t a) { return a; });
  with_integer(d, binding, [&]<class T>(T) { lanewise(d, [](T a) { return a; }); });
}

Handler float_conversion(Mode mode) {
  const bool is_plain = mode == Mode{mode.type, mode.source_type};
  if (is_plain && mode.source_type == Type::BF16 && mode.type == Type::F32)
    return handler_of([](uint32_t a) { return a << 16; });
  if (is_plain && mode.source_type == Type::F32 && mode.type == Type::BF16)
    return handler_of([](float a) { return nearest_bf16(a); });
  if (is_plain && mode.source_type == Type::F32 && mode.type == Type::BF16x2) {
    return handler_of([](float high, float low) { return nearest_bf16(high) << 16 | nearest_bf16(low); });
  }
  if (mode.type == Type::TF32 && mode.rounding == Rounding::NearestAway)
    return handler_of([](Mode mode, uint32_t a) { return tf32_rounded_away(mode, a); });
  if (is_pair(mode.source_type)) {
    return handler_of(
        [](Mode mode, uint32_t a) { return two_to_pair(mode, a >> bits_of(mode.source_type) / 2, a); });
  }
  if (is_pair(mode.type))
    return handler_of([](Mode mode, uint32_t high, uint32_t low) { return two_to_pair(mode, high, low); });
  return handler_of([](Mode mode, uint64_t a) { return float_to_float(mode, a); });
}

void decode_pack(Decoder& d) {
  Mode& mode = d.instruction.mode;
  d.require(d.take("sat"));
  mode.type = d.take_type({Type::U8, Type::S8, Type::U16, Type::S16});
  mode.source_type = d.take_type({Type::S32});
  d.take("b32");
  d.output();
  d.input(Type::S32);
  d.input(Type::S32);
  d.input_or(Type::B32, 0);
  d.instruction.run = handler_of([](Mode mode, uint32_t high, uint32_t low, uint64_t rest) {
    const uint32_t width = bits_of(mode.type);
    const auto element = [&](uint32_t value) { return saturate_integer(mode, value) & low_bits(width); };
    return (rest << width | element(high)) << width | element(low);
  });
}

void take_modifiers(Decoder& d) {
  Mode& mode = d.instruction.mode;
  mode.type = d.take_type();
  mode.source_type = d.take_type();
  if (const std::optional<uint8_t> rounding = d.take_any({"rni", "rzi", "rmi", "rpi"})) {
    mode.rounding = static_cast<Rounding>(*rounding);
    mode.variant = 1;
  } else if (mode.type == Type::TF32 && d.take("rna")) {
    mode.rounding = Rounding::NearestAway;
  } else {
    d.take_rounding();
  }
  mode.flush = d.take("ftz") && mode.type != Type::F16;  // a GPU ignores it there
  mode.saturate = d.take("sat");
  mode.finite = d.take("satfinite");
  mode.relu = d.take("relu");
}

void decode_cvt(Decoder& d) {
  if (d.take("pack")) return decode_pack(d);
  take_modifiers(d);
  const Mode mode = d.instruction.mode;
  const Type to = mode.type;
  const Type from = mode.source_type;
  if (is_integer(to) && is_integer(from)) return decode_integer_conversion(d);
  d.require((is_integer(to) || is_float(to)) && (is_integer(from) || is_float(from)) && from != Type::TF32);
  d.require(is_pair(from) ? is_pair(to) : !is_pair(to) || from == Type::F32);
  d.output();
  d.input(from);
  if (is_pair(to) && !is_pair(from)) d.input(from);
  if (is_integer(from)) {
    d.instruction.run = handler_of([](Mode mode, uint64_t a) { return integer_to_float(mode, a); });
  } else if (is_integer(to)) {
    d.instruction.run = handler_of([](Mode mode, uint64_t a) { return float_to_integer(mode, a); });
  } else {
    d.instruction.run = float_conversion(mode);
  }
}

constexpr Opcode kOpcodes[] = {{"cvt", decode_cvt}};

}  // namespace

Opcodes convert_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim

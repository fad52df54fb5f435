// f16 and bf16 arithmetic, single and packed. It is done in f64, where products are exact, and rounded once.
#include "sim/instructions/floats.h"
#include "sim/instructions/lanewise.h"
#include "sim/instructions/opcodes.h"

namespace surefuse::sim {
namespace {

void take_type_and_flush(Decoder& d) {
  d.instruction.mode.flush = d.take("ftz");
  d.instruction.mode.type = d.take_type();
}

template <class Operation>
void unary(Decoder& d, Operation /*operation*/) {
  take_type_and_flush(d);
  lanewise(d, [](Mode mode, uint32_t a) { return on_elements(mode, Operation{}, a); });
}

template <class Operation>
void approximate(Decoder& d, Operation operation) {
  d.require(d.take("approx"));
  unary(d, operation);
}

template <class Operation>
void binary(Decoder& d, Operation /*operation*/) {
  d.take("rn");
  d.instruction.mode.saturate = d.take("sat");
  take_type_and_flush(d);
  lanewise(d, [](Mode mode, uint32_t a, uint32_t b) { return on_elements(mode, Operation{}, a, b); });
}

void decode_fma(Decoder& d) {
  d.require(d.take("rn"));
  d.instruction.mode.saturate = d.take("sat");
  d.instruction.mode.relu = d.take("relu");
  take_type_and_flush(d);
  lanewise(d, [](Mode mode, uint32_t a, uint32_t b, uint32_t c) {
    return on_elements(
        mode, [](double x, double y, double z) { return sticky_sum(x * y, z); }, a, b, c);
  });
}

void decode_min_or_max(Decoder& d) {
  d.instruction.mode.variant = take_extreme(d);
  take_type_and_flush(d);
  lanewise(d, [](Mode mode, uint32_t a, uint32_t b) {
    return on_elements(
        mode, [&](double x, double y) { return extreme(mode.variant, x, y); }, a, b);
  });
}

constexpr Opcode kOpcodes[] = {
    {"add", [](Decoder& d) { binary(d, [](double a, double b) { return sticky_sum(a, b); }); }},
    {"sub", [](Decoder& d) { binary(d, [](double a, double b) { return sticky_sum(a, -b); }); }},
    {"mul", [](Decoder& d) { binary(d, std::multiplies<>()); }},
    {"fma", decode_fma},
    {"min", decode_min_or_max},
    {"max", decode_min_or_max},
    {"neg", [](Decoder& d) { unary(d, std::negate<>()); }},
    {"abs", [](Decoder& d) { unary(d, [](double a) { return std::abs(a); }); }},
    {"ex2", [](Decoder& d) { approximate(d, [](double a) { return std::exp2(a); }); }},
    {"tanh", [](Decoder& d) { approximate(d, [](double a) { return std::tanh(a); }); }},
};

}  // namespace

Opcodes half_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim

// Makes an instruction out of a lambda for one lane. The lambda's parameters, after an optional `Mode`, are
// the instruction's inputs.
#pragma once

#include <type_traits>
#include <utility>

#include "sim/decode/decoder.h"
#include "sim/machine.h"

namespace surefuse::sim {

/// The result of an instruction with two outputs.
struct Two {
  uint64_t first;
  uint64_t second;
};

template <class T>
constexpr Type type_of() {
  if (std::is_same_v<T, bool>) return Type::Pred;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? Type::F32 : Type::F64;
  return sizeof(T) == 8 ? Type::B64 : Type::B32;
}

template <class Lambda, bool kTakesMode, class Result, class... Inputs>
struct LaneLoop {
  template <size_t... kIndex>
  static void run_indexed(Warp& warp, const Instruction& instruction, Mask lanes,
                          std::index_sequence<kIndex...>) {
    const Mode mode = instruction.mode;
    Register* rows = warp.registers.data();
    const std::array<const uint64_t*, sizeof...(Inputs)> in = {rows[instruction.in[kIndex]].data()...};
    uint64_t* first = rows[instruction.out[0]].data();
    uint64_t* second = rows[instruction.out[1]].data();
    const auto run_lane = [=](int lane) {
      Result result;
      if constexpr (kTakesMode) {
        result = Lambda{}(mode, from_bits<Inputs>(in[kIndex][lane])...);
      } else {
        result = Lambda{}(from_bits<Inputs>(in[kIndex][lane])...);
      }
      if constexpr (std::is_same_v<Result, Two>) {
        second[lane] = result.second;
        first[lane] = result.first;
      } else {
        first[lane] = to_bits(result);
      }
    };
    if (lanes == kAllLanes) {
      for (int lane = 0; lane < kWarpSize; ++lane) run_lane(lane);
    } else {
      for (int lane : Lanes{lanes}) run_lane(lane);
    }
  }

  static void run(Warp& warp, const Instruction& instruction, Mask lanes) {
    run_indexed(warp, instruction, lanes, std::index_sequence_for<Inputs...>());
  }

  static void take_inputs(Decoder& decoder) { (decoder.input(type_of<Inputs>()), ...); }
};

template <class Lambda, class Signature = decltype(&Lambda::operator())>
struct LoopOf;

template <class Lambda, class Result, class... Inputs>
struct LoopOf<Lambda, Result (Lambda::*)(Inputs...) const> : LaneLoop<Lambda, false, Result, Inputs...> {};

template <class Lambda, class Result, class... Inputs>
struct LoopOf<Lambda, Result (Lambda::*)(Mode, Inputs...) const> : LaneLoop<Lambda, true, Result, Inputs...> {
};

template <class Lambda>
constexpr Handler handler_of(Lambda /*lambda*/) {
  return &LoopOf<Lambda>::run;
}

/// Takes one output, and an input for each parameter.
template <class Lambda>
void lanewise(Decoder& decoder, Lambda lambda) {
  decoder.output();
  LoopOf<Lambda>::take_inputs(decoder);
  decoder.instruction.run = handler_of(lambda);
}

/// Calls `visit` with a zero of the C++ type for an integer or bit type of 16 bits or more.
template <class Visit>
void with_integer(Decoder& decoder, Type type, Visit visit) {
  switch (type) {
    case Type::B16:
    case Type::U16: return visit(uint16_t{});
    case Type::B32:
    case Type::U32: return visit(uint32_t{});
    case Type::B64:
    case Type::U64: return visit(uint64_t{});
    case Type::S16: return visit(int16_t{});
    case Type::S32: return visit(int32_t{});
    case Type::S64: return visit(int64_t{});
    default: decoder.unsupported();
  }
}

template <class Visit>
void with_float(Decoder& decoder, Type type, Visit visit) {
  decoder.require(type == Type::F32 || type == Type::F64);
  return type == Type::F32 ? visit(float{}) : visit(double{});
}

}  // namespace surefuse::sim

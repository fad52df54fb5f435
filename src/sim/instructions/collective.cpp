// What the lanes of a warp do together: shuffles, votes, reductions and barriers.
#include <algorithm>

#include "sim/barriers.h"
#include "sim/instructions/opcodes.h"
#include "sim/warp.h"

namespace surefuse::sim {
namespace {

Mode mode_of(const Warp& warp, Mask lanes) { return warp.at[first_lane(lanes)]->mode; }

void note_convergence(Warp& warp, Mask lanes) {
  if (lanes == warp.live) warp.order.converged_at = tick(warp.grid);
  share_acquired(warp, lanes);
}

/// Gives each lane `results(lane)` as its two outputs, which are undefined if any lane's input is.
template <class Results>
void share(Warp& warp, Mask lanes, Results results) {
  Origin origin = 0;
  for (int lane : Lanes{warp.origins.empty() ? 0 : lanes})
    origin = std::max(origin, origin_in(warp, warp.at[lane]->in[0], lane));
  for (int lane : Lanes{lanes}) {
    const std::pair<uint64_t, uint64_t> values = results(lane);
    warp.output(1, lane) = values.second;
    warp.output(0, lane) = values.first;
    for (int i = 0; i < 2; ++i) set_origin(warp, warp.at[lane]->out[i], lane, origin);
  }
  note_convergence(warp, lanes);
}

enum Direction : uint8_t { Up, Down, Butterfly, Index };

/// The lane to read, or -1 if it is outside the reader's segment.
int shuffle_source(uint8_t direction, int lane, uint64_t distance, uint64_t limits) {
  const auto step = static_cast<int>(distance % kWarpSize);
  const auto segment = static_cast<int>(limits >> 8 & 31);
  const int limit = (lane & segment) | (static_cast<int>(limits & 31) & ~segment);
  if (direction == Up) return lane - step >= limit ? lane - step : -1;
  const int source = direction == Down        ? lane + step
                     : direction == Butterfly ? lane ^ step
                                              : (lane & segment) | (step & ~segment);
  return source <= limit ? source : -1;
}

void shuffle(Warp& warp, Mask lanes) {
  const uint8_t direction = mode_of(warp, lanes).variant;
  PerLane<uint64_t> values{};
  PerLane<Origin> origins{};
  for (int lane : Lanes{lanes}) values[lane] = warp.input(0, lane);
  for (int lane : Lanes{warp.origins.empty() ? 0 : lanes})
    origins[lane] = warp.origins[warp.at[lane]->in[0]][lane];
  for (int lane : Lanes{lanes}) {
    const Instruction& instruction = *warp.at[lane];
    const int chosen = shuffle_source(direction, lane, warp.input(1, lane), warp.input(2, lane));
    const int source = chosen < 0 ? lane : chosen;
    Origin origin = has(lanes, source)
                        ? origins[source]
                        : add_suspect(warp.grid, {Suspect::Cause::AbsentLane,
                                                  spot_of(warp, lane, instruction), nullptr, source});
    warp.output(1, lane) = chosen >= 0;
    warp.output(0, lane) = values[source];
    if (origin == 0 && warp.origins.empty()) continue;
    if (origin == 0) origin = origin_in(warp, instruction.in[1], lane);
    set_origin(warp, instruction.out[0], lane, origin);
    set_origin(warp, instruction.out[1], lane, 0);
  }
  note_convergence(warp, lanes);
}

void vote(Warp& warp, Mask lanes) {
  Mask ayes = 0;
  for (int lane : Lanes{lanes}) ayes |= from_bits<bool>(warp.input(0, lane)) ? bit(lane) : 0;
  const uint64_t answers[] = {ayes == lanes, ayes != 0, ayes == lanes || ayes == 0, ayes};
  const uint64_t answer = answers[mode_of(warp, lanes).variant];
  share(warp, lanes, [&](int) { return std::pair<uint64_t, uint64_t>(answer, 0); });
}

void match(Warp& warp, Mask lanes) {
  const Mode mode = mode_of(warp, lanes);
  PerLane<uint64_t> values{};
  for (int lane : Lanes{lanes}) values[lane] = warp.input(0, lane) & low_bits(8 * bytes_of(mode.type));
  share(warp, lanes, [&](int lane) {
    Mask equal = 0;
    for (int other : Lanes{lanes}) equal |= values[other] == values[lane] ? bit(other) : 0;
    return std::pair<uint64_t, uint64_t>(mode.variant == 0 || equal == lanes ? equal : 0, equal == lanes);
  });
}

void reduce(Warp& warp, Mask lanes) {
  const Mode mode = mode_of(warp, lanes);
  const auto value_of = [&](int lane) {
    return static_cast<int64_t>(extend(warp.input(0, lane), 32, is_signed(mode.type)));
  };
  int64_t total = value_of(first_lane(lanes));
  for (int lane : Lanes{lanes & (lanes - 1)}) {
    const int64_t value = value_of(lane);
    const int64_t results[] = {total + value, std::min(total, value), std::max(total, value),
                               total & value, total | value,          total ^ value};
    total = results[mode.variant];
  }
  share(warp, lanes, [&](int) { return std::pair<uint64_t, uint64_t>(total, 0); });
}

void elect(Warp& warp, Mask lanes) {
  share(warp, lanes, [&](int lane) {
    return std::pair<uint64_t, uint64_t>(first_lane(lanes), lane == first_lane(lanes));
  });
}

/// The common form: `OPCODE.sync.VARIANT.TYPE result[|predicate], inputs..., members`.
void decode_exchange(Decoder& d, Collective run, Decoder::Words variants, std::initializer_list<Type> types,
                     int inputs) {
  d.require(d.take("sync"));
  d.instruction.mode.variant = d.take_one(variants);
  d.instruction.mode.type = d.take_type(types);
  d.output_pair();
  for (int i = 0; i < inputs; ++i) d.input(Type::B32);
  d.require(d.operands_left() == 1);
  d.collective(run, false);
}

void decode_shuffle(Decoder& d) {
  decode_exchange(d, shuffle, {"up", "down", "bfly", "idx"}, {Type::B32}, 3);
  d.instruction.is_butterfly = d.instruction.mode.variant == Butterfly;
}

void decode_elect(Decoder& d) {
  d.require(d.take("sync"));
  d.output_pair();
  d.collective(elect, false);
}

void decode_activemask(Decoder& d) {
  d.take_type({Type::B32});
  d.output();
  d.instruction.run = [](Warp& warp, const Instruction& instruction, Mask lanes) {
    for (int lane : Lanes{lanes}) warp.registers[instruction.out[0]][lane] = lanes;
  };
}

void decode_cluster_barrier(Decoder& d) {
  const bool waits = d.take_one({"arrive", "wait"}) == 1;
  d.take_order_and_scope(waits ? Order::Acquire : Order::Release, Scope::Cluster);
  d.require(d.operands_left() == 0);
  d.collective(waits ? wait_at_cluster_barrier : arrive_at_cluster_barrier, d.take("aligned"));
}

void decode_barrier(Decoder& d) {
  if (d.take("cluster")) return decode_cluster_barrier(d);
  if (d.take("warp")) {
    d.require(d.take("sync"));
    return d.collective(order_lanes, false);
  }
  d.take("cta");
  uint8_t& operation = d.instruction.mode.variant;
  operation = d.take_one({"sync", "arrive", "red"});
  const bool reduces = operation == static_cast<uint8_t>(BarrierOperation::Count);
  if (reduces) {
    operation += d.take_one({"popc", "and", "or"});
    d.take_type({Type::U32, Type::Pred});
    d.output();
  }
  d.input(Type::U32);
  d.add_input(d.operands_left() > reduces ? d.read(d.next_operand(), Type::U32) : d.symbols.constant(0));
  if (reduces) d.input(Type::Pred);
  d.require(d.operands_left() == 0);
  d.collective(arrive_at_block_barrier, d.take("aligned") || d.opcode() == "bar");
}

constexpr Opcode kOpcodes[] = {
    {"shfl", decode_shuffle},
    {"vote",
     [](Decoder& d) {
       decode_exchange(d, vote, {"all", "any", "uni", "ballot"}, {Type::Pred, Type::B32}, 1);
     }},
    {"match",
     [](Decoder& d) {
       decode_exchange(d, match, {"any", "all"}, {Type::B32, Type::B64}, 1);
     }},
    {"redux",
     [](Decoder& d) {
       decode_exchange(d, reduce, {"add", "min", "max", "and", "or", "xor"},
                       {Type::U32, Type::S32, Type::B32}, 1);
     }},
    {"elect", decode_elect},
    {"activemask", decode_activemask},
    {"bar", decode_barrier},
    {"barrier", decode_barrier},
};

}  // namespace

Opcodes collective_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim

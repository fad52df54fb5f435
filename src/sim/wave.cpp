#include "sim/wave.h"

#include "sim/calls.h"
#include "sim/memory.h"
#include "sim/warp.h"

namespace surefuse::sim {
namespace {

constexpr uint32_t kWordBytes = 4;
constexpr int kLargestWave = 2 * kWarpSize;

/// Null if the wave has one warp, or the block ends in the middle of it.
Warp* other_half(const Warp& warp) {
  const size_t index = index_in_block(warp.id) ^ 1;
  const bool exists = warp.grid.launch.wave_size == kLargestWave && index < warp.block.warps.size();
  return exists ? &warp.block.warps[index] : nullptr;
}

Spot caller(const Warp& warp, int lane) { return spot_of(warp, lane, *warp.at[lane]); }

const Signature& signature_at(const Warp& warp, int lane) {
  return warp.grid.program.calls[warp.at[lane]->target].signature;
}

Value argument(Warp& warp, int lane, size_t index) {
  return read_passed(warp, lane, caller(warp, lane).pc, signature_at(warp, lane).arguments[index]);
}

void exchange(std::initializer_list<Warp*> warps) {
  Grid& grid = (*warps.begin())->grid;
  const auto wave_size = static_cast<uint32_t>(grid.launch.wave_size);
  std::array<Value, kLargestWave> offered;
  for (Warp* warp : warps) {
    for (int lane : Lanes{warp->live})
      offered[(warp->id % 2 * kWarpSize + lane) % wave_size] = argument(*warp, lane, 0);
  }
  for (Warp* warp : warps) {
    for (int lane : Lanes{warp->live}) {
      const Spot spot = caller(*warp, lane);
      const Payload named = argument(*warp, lane, 1)[0];
      const auto source = static_cast<int64_t>(read_bits(named, 0, kWordBytes) % wave_size);
      Value result = offered[source];
      if (result.empty())
        result.emplace_back().set_origin(
            0, kWordBytes, add_suspect(grid, {Suspect::Cause::AbsentLane, spot, nullptr, source}));
      result[0].set_origin(0, kWordBytes, named.origin(0, kWordBytes));
      write_passed(*warp, lane, spot.pc, signature_at(*warp, lane).results[0], result);
    }
    warp->parked = false;
  }
}

}  // namespace

bool is_wave_exchange(std::string_view name, const Signature& signature) {
  constexpr Passed kWord{kNoRow, kWordBytes};
  return name == kWaveExchange && matches(signature, {{kWord}, {kWord, kWord}});
}

void exchange_in_wave(Warp& warp, Mask lanes) {
  Warp* other = other_half(warp);
  if (!other || other->live == 0) return exchange({&warp});
  if (!other->is_parked_at(exchange_in_wave)) return park(warp);
  check_same_instruction(warp, caller(warp, first_lane(lanes)), caller(*other, first_lane(other->live)));
  exchange({&warp, other});
}

void leave_wave(Warp& warp) {
  Warp* other = other_half(warp);
  if (other && other->is_parked_at(exchange_in_wave)) exchange({other});
}

}  // namespace surefuse::sim

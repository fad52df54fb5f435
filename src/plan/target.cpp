#include "plan/target.h"

#include <algorithm>
#include <array>

#include "support/error.h"
#include "support/numbers.h"

namespace surefuse::plan {
namespace {

struct Known {
  std::string_view name;
  Target::Kind kind;
  int wave_size;
  int max_cluster;
  int shared_kib;
};

using Kind = Target::Kind;

// Clusters of 8 are the largest that every whole GPU with clusters supports.
constexpr std::array<Known, 16> kKnown{{{"cpu", Kind::Cpu, 1, 1, 0},
                                        {"sm_75", Kind::Cuda, 32, 1, 64},
                                        {"sm_80", Kind::Cuda, 32, 1, 163},
                                        {"sm_86", Kind::Cuda, 32, 1, 99},
                                        {"sm_87", Kind::Cuda, 32, 1, 163},
                                        {"sm_89", Kind::Cuda, 32, 1, 99},
                                        {"sm_90", Kind::Cuda, 32, 8, 227},
                                        {"sm_90a", Kind::Cuda, 32, 8, 227},
                                        {"sm_100", Kind::Cuda, 32, 8, 227},
                                        {"sm_103", Kind::Cuda, 32, 8, 227},
                                        {"sm_110", Kind::Cuda, 32, 8, 227},
                                        {"sm_120", Kind::Cuda, 32, 8, 99},
                                        {"sm_121", Kind::Cuda, 32, 8, 99},
                                        {"gfx90a", Kind::Hip, 64, 1, 64},
                                        {"gfx942", Kind::Hip, 64, 1, 64},
                                        {"gfx1100", Kind::Hip, 32, 1, 64}}};

// What every GPU has, without asking.
constexpr int kLeastSharedKib = 48;
constexpr int kProcessorsOfA100 = 108;
constexpr int kProcessorsOfH100 = 132;

Target make_target(const Known& known) {
  const int capability = capability_of(known.name);
  return {.kind = known.kind,
          .name = std::string(known.name),
          .wave_size = known.wave_size,
          .max_cluster = known.max_cluster,
          .shared_bytes = known.shared_kib * 1024,
          .processors = capability == 80 ? kProcessorsOfA100 : kProcessorsOfH100,
          .has_mma = capability >= 80,
          .has_wgmma = capability == 90,
          .copies_async = capability >= 80,
          .has_dependent_launch = capability >= 90,
          .packs_halves = capability >= 80};
}

}  // namespace

int capability_of(std::string_view name) {
  if (name == "sm_90a") name.remove_suffix(1);
  return name.starts_with("sm_") ? parse_number<int>(name.substr(3)).value_or(0) : 0;
}

Target with_all_instructions(Target target) {
  if (target.has_wgmma) target.name = "sm_90a";
  return target;
}

bool is_known_target(std::string_view name) {
  return std::any_of(kKnown.begin(), kKnown.end(), [&](const Known& known) { return known.name == name; });
}

Target find_target(std::string_view name) {
  for (const Known& known : kKnown) {
    if (known.name == name) return make_target(known);
  }
  fail("unknown target '{}'; the targets are {}", name,
       join(kKnown, ", ", [](const Known& known) { return std::string(known.name); }));
}

Target infer_target(std::string_view name) {
  if (is_known_target(name)) return find_target(name);
  if (const int capability = capability_of(name); capability > 0)
    return make_target({name, Kind::Cuda, 32, capability >= 90 ? 8 : 1, kLeastSharedKib});
  // From gfx1000 on, HIP compiles for waves of 32.
  if (name.starts_with("gfx"))
    return make_target(
        {name, Kind::Hip, name.size() < std::size("gfx1000") - 1 ? 64 : 32, 1, kLeastSharedKib});
  return find_target(name);
}

}  // namespace surefuse::plan

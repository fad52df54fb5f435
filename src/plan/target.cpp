#include "plan/target.h"

#include <array>

#include "support/error.h"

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

// Clusters of 8 are the largest that every GPU with clusters supports.
constexpr std::array<Known, 15> kKnown{{{"cpu", Kind::Cpu, 1, 1, 0},
                                        {"sm_75", Kind::Cuda, 32, 1, 64},
                                        {"sm_80", Kind::Cuda, 32, 1, 163},
                                        {"sm_86", Kind::Cuda, 32, 1, 99},
                                        {"sm_87", Kind::Cuda, 32, 1, 163},
                                        {"sm_89", Kind::Cuda, 32, 1, 99},
                                        {"sm_90", Kind::Cuda, 32, 8, 227},
                                        {"sm_100", Kind::Cuda, 32, 8, 227},
                                        {"sm_103", Kind::Cuda, 32, 8, 227},
                                        {"sm_110", Kind::Cuda, 32, 8, 227},
                                        {"sm_120", Kind::Cuda, 32, 8, 99},
                                        {"sm_121", Kind::Cuda, 32, 8, 99},
                                        {"gfx90a", Kind::Hip, 64, 1, 64},
                                        {"gfx942", Kind::Hip, 64, 1, 64},
                                        {"gfx1100", Kind::Hip, 32, 1, 64}}};

}  // namespace

Target find_target(std::string_view name) {
  for (const Known& known : kKnown) {
    if (known.name != name) continue;
    const int generation = known.kind == Kind::Cuda ? std::stoi(std::string(name.substr(3))) : 0;
    return {known.kind,       std::string(name), known.wave_size, known.max_cluster, known.shared_kib * 1024,
            generation >= 80, generation >= 90,  generation >= 80};
  }
  fail("unknown target '{}'; the targets are {}", name,
       join(kKnown, ", ", [](const Known& known) { return std::string(known.name); }));
}

}  // namespace surefuse::plan

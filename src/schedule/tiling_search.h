// Finds the GPU tiling with the least estimated time, among those that a scheduler offers.
#pragma once

#include <limits>

#include "schedule/tiling_cost.h"

namespace surefuse::schedule {

class TilingSearch {
 public:
  /// What takes as many blocks as the GPU runs at once.
  enum class Fill : std::uint8_t { Nothing, Split, PersistentBlocks };

  TilingSearch(const Work& work, const plan::Target& target) : work_(work), target_(target) {}

  /// Takes a tiling's threads and blocks as they are, and tries each residence, batch and occupancy. Those
  /// with the widest vector come first.
  void offer(Tiling tiling, Fill fill = Fill::Nothing);

  /// Of equal ones, the first. One must have fitted the target.
  Tiling best() const;

 private:
  bool suits_registers(const Tiling& tiling) const;
  /// Returns whether the row is so short that nothing but registers is worth trying.
  bool try_keeping(Tiling tiling, const Trips& trips, Fill fill);
  void try_batches(Tiling tiling, const Trips& trips, Fill fill);
  void try_occupancies(Tiling tiling, Fill fill);
  void consider(Tiling tiling);

  const Work& work_;
  const plan::Target& target_;
  std::int64_t widest_vector_ = 1;  // so far
  Tiling best_;
  double least_time_ = std::numeric_limits<double>::infinity();
};

}  // namespace surefuse::schedule

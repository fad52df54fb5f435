// How a pass of attention is cut into tiles. Only the width of a block of keys changes bits, and plan/ fixes
// it.
#pragma once

#include <string>
#include <vector>

#include "fuse/attention.h"
#include "plan/target.h"
#include "schedule/schedule.h"

namespace surefuse::schedule {

/// A tile's rows are queries and its columns keys, or under `KeyGradient` the other way round. The rows'
/// operands stay in shared memory while those of the columns pass through a ring, block by block.
struct AttentionParameters {
  graph::AttentionPass pass = graph::AttentionPass::Forward;
  int rows = 0;  // 64 for each warpgroup of consumers
  int columns = 0;
  int key_depth = 0;  // the heads' sizes, padded
  int value_depth = 0;
  int stages = 0;
  int resident_slots = 0;  // with two, the next tile's rows arrive early
  bool merges_segments = false;
  /// A block takes a tile from each end, so that a causal mask leaves all the same work.
  bool pairs_tiles = false;
  int blocks = 1;
  /// Loads with one number for each column, which the producer puts beside the first streamed operand.
  std::vector<fuse::NodeId> staged;

  bool is_forward() const {
    return pass == graph::AttentionPass::Forward || pass == graph::AttentionPass::Segments;
  }
  bool is_by_key() const { return pass == graph::AttentionPass::KeyGradient; }
  int row_axis() const { return is_by_key() ? fuse::kKeyAxis : fuse::kQueryAxis; }
  int column_axis() const { return is_by_key() ? fuse::kQueryAxis : fuse::kKeyAxis; }
  int consumer_threads() const { return 2 * rows; }
  /// These are `graph::AttentionOperand`s. The first of each has the keys' depth, and a second the values'.
  std::vector<int> resident() const;
  std::vector<int> streamed() const;
};

std::string describe(const AttentionParameters& parameters);

struct AttentionSchedule {
  Schedule schedule;  // has no loops: lower/attention/ makes them
  AttentionParameters parameters;
};

AttentionSchedule schedule_attention(Group group, const plan::Target& target);

}  // namespace surefuse::schedule

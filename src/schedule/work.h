// What a group with a reduction asks of the machine, whatever its schedule. Its iteration space is seen as
// rows: a row is the elements that go into one result, wherever they lie in memory.
#pragma once

#include <cstdint>
#include <vector>

#include "schedule/size_class.h"

namespace surefuse::schedule {

/// For each node, a bit for every pass over the row that needs it. A pass ends where a reduction is used.
std::vector<std::uint64_t> find_passes(const Group& group, AxisSet row_axes);

/// The values to keep, so that no pass repeats an exponential or the like. The last comes first.
std::vector<NodeId> find_costly_repeats(const Group& group, const std::vector<std::uint64_t>& passes);

/// A load or a store that varies along the row.
struct Access {
  enum class Pattern : std::uint8_t {
    Contiguous,  // along the fastest axis, which vectors follow
    Crosswise,   // contiguous from row to row if vectors lie along a row, and the reverse
    Broadcast,   // one element serves a vector
    Scattered,
  };

  Pattern pattern = Pattern::Contiguous;
  int element_bytes = 1;
  int passes = 1;
  bool is_store = false;
  bool reaches_dram = false;  // it differs from row to row, and is the first to touch its tensor

  bool is_reused() const { return reaches_dram && passes > 1; }
};

/// Some of a group's reductions, taken together.
struct Reductions {
  int state_words = 0;            // registers, for one accumulator of each
  double merge_instructions = 0;  // to merge two of each
  int passes = 0;                 // that end in one of them
};

struct Work {
  Work(const Group& group, const SizeClass& sizes);

  std::int64_t rows = 1;  // the class's bound, or else enough to fill a GPU
  std::int64_t length = 1;
  bool is_row_contiguous = false;  // the axis that is fastest in memory is reduced
  /// Blocks may share a row, and leave their partial results to a second kernel.
  bool may_split = false;

  Reductions along_rows;
  Reductions down_columns;       // over all rows, as for the weights in a norm's backward pass
  Reductions of_results;         // over the results of a few rows, as in a group norm
  std::int64_t nested_rows = 1;  // how many those are
  int widest_state_words = 0;

  std::vector<Access> accesses;
  int passes = 0;
  double element_instructions = 0;   // over all passes
  double repeated_instructions = 0;  // of those, what an earlier pass has computed too
  double vector_instructions = 0;    // that the lanes of a vector share
  double row_instructions = 0;
  // Registers with what the elements use, and what stays the same along a row or down a column.
  int row_values = 0;     // such as a mean
  int column_values = 0;  // such as a weight
  int indexed_axes = 0;   // how many a position in the row is divided into

  // Of one element, from DRAM.
  int loaded_bytes() const;
  int reused_bytes() const;  // that several passes need

  bool is_crosswise() const;
};

}  // namespace surefuse::schedule

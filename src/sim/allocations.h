// A launch's view of a program's `GlobalMemory`. An allocation becomes an object when it is first touched, so
// a launch costs nothing for the memory that it leaves alone.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "sim/access.h"
#include "sim/checks/access_log.h"
#include "sim/global_memory.h"

namespace surefuse::sim {

struct Grid;

/// What a launch overwrote, page by page, so that it can run again.
class UndoLog {
 public:
  /// Comes before each write.
  void save(Allocation& allocation, uint64_t offset, uint32_t size);
  void restore();

 private:
  struct Page {
    std::vector<std::byte> bytes;
    std::vector<ByteState> states;
  };
  using Key = std::pair<Allocation*, uint64_t>;

  std::map<Key, Page> pages_;
  std::map<Allocation*, std::optional<Finding>> taints_;
  Key latest_;
};

class Allocations {
 public:
  /// The object of the allocation that the address came from, if any.
  Object* find(Grid& grid, uint64_t address);
  uint64_t touched_bytes() const { return touched_bytes_; }

  /// For an access within an allocation.
  void add_to_footprint(const Access& access, int lane, Place place);
  /// In the order in which they began.
  std::vector<Footprint> take_footprints();

 private:
  struct Trace {
    Footprint footprint;
    AccessLog::Ranges ranges;
  };
  using Key = std::tuple<Pc, Action, const Object*>;

  std::map<const Allocation*, std::unique_ptr<Object>> objects_;  // only looked up, never iterated
  Object* latest_object_ = nullptr;
  uint64_t touched_bytes_ = 0;

  std::vector<Trace> traces_;
  std::map<Key, size_t> trace_indices_;
  std::pair<Key, size_t> latest_trace_;
};

}  // namespace surefuse::sim

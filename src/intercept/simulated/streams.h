// Work runs at once, but each stream has a vector clock of what a GPU would have finished before it. So two
// streams that touch the same bytes in no order are found, as two threads of a kernel are.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sim/global_memory.h"

namespace surefuse::intercept {

class Streams {
 public:
  /// A stream's place in a clock.
  using Id = std::size_t;
  /// For each stream, the time of its latest work that is known to have finished.
  using Clock = std::vector<std::uint64_t>;

  static constexpr Id kLegacy = 0;

  /// What one launch or copy did to one allocation.
  struct Access {
    std::string work;  // "launch 3, of scale"
    bool writes = false;
    bool is_strong = false;
    std::vector<sim::AccessRange> ranges;  // sorted
    std::optional<sim::Site> site;
  };

  /// A blocking stream takes turns with the legacy one.
  Id create(bool is_blocking);
  void destroy(Id stream);

  /// The next accesses are by new work in this stream.
  void begin_work(Id stream);
  /// What the stream has reached, for an event.
  Clock reached(Id stream);
  Clock reached_by_current() { return reached(current_); }
  void wait(Id stream, const Clock& event);
  void wait_on_host(const Clock& event);
  const Clock& all() const { return all_; }

  /// Returns its race with earlier work, if it has one.
  std::optional<sim::Finding> add(const sim::Allocation& allocation, Access access);
  void forget(const sim::Allocation& allocation) { histories_.erase(&allocation); }

 private:
  struct State {
    Clock clock;
    bool is_blocking = true;
    std::uint64_t number = 0;  // for messages
  };
  struct Record {
    std::uint64_t time;
    std::string stream;
    Access access;
  };

  std::string name_of(Id stream) const;

  std::vector<State> streams_{1};
  std::vector<Id> destroyed_;
  std::uint64_t created_ = 0;
  std::uint64_t now_ = 0;
  Id current_ = kLegacy;
  Clock host_;
  Clock blocking_;  // all the work of the blocking streams
  Clock all_;
  /// The latest accesses of each stream. The outer map is only looked up.
  std::map<const sim::Allocation*, std::map<Id, std::deque<Record>>> histories_;
};

}  // namespace surefuse::intercept

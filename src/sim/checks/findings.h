// Collects findings, so that a fault which a million threads share is told once.
#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "sim/access.h"
#include "sim/simulator.h"

namespace surefuse::sim {

/// What a check knows of a fault, short of its wording.
struct Fault {
  FindingKind kind;
  std::optional<Spot> spot;
  const Label* label = nullptr;
  int64_t offset = 0;
  uint64_t size = 0;
  std::optional<Spot> other;
  uint64_t count = 1;
  bool skipped = false;
  bool unless_guess = false;  ///< A race of a plain read and a compare-and-swap; see `note_guess`.
};

class Findings {
 public:
  Findings(const Program& program, const Geometry& geometry) : program_(program), geometry_(geometry) {}

  /// Calls `describe` for the message only if the fault is new.
  template <class Describe>
  void report(const Fault& fault, Describe describe) {
    if (Finding* finding = add(fault)) finding->message = describe();
  }

  /// A read that raced with a write may have found nothing there yet; the race is then the only finding.
  void note_raced_read(Pc pc, const Label& label) { raced_reads_.emplace(line_key(pc), label.id); }

  /// A thread has read a place and then tried a compare-and-swap on it. The read was a guess which the swap
  /// tests, so it races with no other swap.
  void note_guess(Pc pc, const Label& label) { guesses_.emplace(line_key(pc), label.id); }

  Site site_of(Spot spot) const;
  /// "line 12 of kernel.cu", or "PTX line 80".
  std::string describe_line(Pc pc) const;
  /// "thread (1, 0, 0) of block (2, 0, 0)".
  std::string describe_thread(Spot spot) const;

  void move_to(Outcome& outcome, size_t most_per_kind);

 private:
  using Key =
      std::tuple<FindingKind, int64_t, int64_t, uint32_t, bool>;  // kind, two lines, object, `unless_guess`
  using Reads = std::set<std::pair<int64_t, uint32_t>>;           // line, object

  Finding* add(const Fault& fault);
  int64_t line_key(Pc pc) const;

  const Program& program_;
  const Geometry& geometry_;
  std::vector<std::pair<Key, Finding>> findings_;
  std::map<Key, size_t> indices_;
  Reads raced_reads_;
  Reads guesses_;
};

/// "4 bytes at offset 16 of x".
std::string describe_bytes(const Label& label, int64_t offset, uint64_t size);
/// "a read of 4 bytes at offset 16 of x".
std::string describe_access(const Access& access, Place place);
std::string_view name_of(Action action);

Spot spot_of(const Access& access, int lane);
Fault fault_at(FindingKind kind, const Access& access, int lane, Place place);

}  // namespace surefuse::sim

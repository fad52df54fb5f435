#include "sim/checks/races.h"

#include <algorithm>

#include "sim/machine.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

// 1.5 GB. From here on, a read takes the place of the cell's latest one instead of joining it.
constexpr size_t kManyRecords = size_t{1} << 26;

bool is_write(int kind) { return kind == Shadow::WeakWrite || kind == Shadow::StrongWrite; }
bool is_strong(int kind) { return kind >= Shadow::StrongRead; }

/// One thread's access to one cell.
class Visit {
 public:
  Visit(const Access& access, int lane, Place place, bool changes)
      : access_(access),
        warp_(access.warp),
        shadow_(place.object->shadow),
        place_(place),
        lane_(lane),
        changes_(changes),
        excuses_(warp_.grid.launch.excuses_harmless_races),
        kind_((is_strong(access, lane) ? Shadow::StrongRead : Shadow::WeakRead) +
              (access.action != Action::Read)) {}

  void visit(size_t cell, uint16_t bytes) {
    cell_ = cell;
    bytes_ = bytes;
    for (int kind = 0; kind < Shadow::kClasses; ++kind) {
      if (shadow_.heads[kind].empty() || shadow_.heads[kind][cell] == 0) continue;
      if (!is_write(kind) && !is_write(kind_)) continue;
      if (kind == Shadow::WeakRead && is_compare_and_swap(access_.pc)) note_guess();
      if (is_strong(kind) && is_strong(kind_)) {
        check_scopes(kind);
      } else {
        check_list(kind);
      }
    }
    remember();
  }

  const RacingWrite* write_racing_with_read() const {
    const RacyReads& racy = warp_.grid.racy_reads;
    if (!racy.are_followed || kind_ != Shadow::WeakRead) return nullptr;
    const auto entry = racy.writes.find(read_at(spot_of(access_, lane_), warp_.grid.now));
    return entry == racy.writes.end() ? nullptr : &entry->second;
  }

 private:
  bool is_compare_and_swap(Pc pc) const { return warp_.grid.program.code[pc].is_compare_and_swap; }

  /// Looks for this thread's own read among the latest, which are its block's.
  void note_guess() const {
    for (uint32_t i = shadow_.heads[Shadow::WeakRead][cell_]; i != 0; i = shadow_.records[i].next) {
      const Record& read = shadow_.records[i];
      if (block_of(read.warp) != warp_.block.id) return;
      if (read.warp == warp_.id && has(read.lanes, lane_) && read.bytes == bytes_)
        return warp_.grid.findings.note_guess(read.pc, *place_.object->label);
    }
  }

  /// The record's lanes that are not ordered before this thread.
  Mask unordered(const Record& record, int kind) const {
    Mask lanes = record.lanes;
    if (record.channel == Channel::Thread && block_of(record.warp) == warp_.block.id) {
      if (record.time < warp_.block.order.synced_at) return 0;
      if (record.warp == warp_.id) {
        if (record.time < warp_.order.synced_at) return 0;
        if (!is_write(kind) && record.time < warp_.order.converged_at) return 0;
        lanes &= ~bit(lane_);
      }
    }
    if (lanes == 0) return 0;
    const Mask covered = seen(record, record.channel);
    // In `cuda::pipeline`, one lane tells for its warp that it has done with the mbarriers.
    if (access_.ends_mbarrier && kind == Shadow::StrongRead && (covered != 0 || record.warp == warp_.id))
      return 0;
    return lanes & ~covered;
  }

  Mask seen(const Record& record, Channel channel) const {
    const View* view = warp_.order.views[lane_].get();
    return view ? view->seen.covered(record.warp, record.time, channel) : 0;
  }

  /// For a write that is ordered before this access. What `cp.async` wrote needs no fence, as Triton assumes.
  void check_proxy_fence(const Record& write, int kind) const {
    if (access_.action == Action::Write || write.channel != Channel::Thread) return;
    const bool is_map = access_.proxy == Proxy::TensorMap;
    const Channel fenced = is_map                 ? Channel::MapAcquired
                           : place_.object->owner ? Channel::FencedShared
                                                  : Channel::FencedGlobal;
    const Mask unfenced = write.lanes & ~seen(write, fenced);
    if (unfenced == 0) return;
    report(write, kind, first_lane(unfenced),
           is_map ? "a changed tensor map needs a release and then an acquire by fence.proxy.tensormap"
                  : "this read is in the async proxy, and no fence.proxy.async lies between the two");
  }

  /// Calls `edit` on each record until it returns false, and unlinks those that it leaves empty.
  template <class Edit>
  void edit_list(int kind, Edit edit) {
    bool more = true;
    for (uint32_t* link = &shadow_.heads[kind][cell_]; more && *link != 0;) {
      Record& record = shadow_.records[*link];
      more = edit(record);
      if (record.lanes != 0 && record.bytes != 0) {
        link = &record.next;
      } else {
        *link = std::exchange(record.next, std::exchange(shadow_.first_free, *link));
      }
    }
  }

  /// Whether this store and an earlier one may come in either order, since they have one value.
  bool repeats(const Record& store) const {
    if (changes_) return false;
    // Compilers do that in shared memory when a tile is smaller than the block.
    if (store.pc == access_.pc && place_.object->owner && store.bytes == bytes_) return true;
    const Grid& grid = warp_.grid;
    const bool by_accident =
        grid.launch.has_uniform_data && grid.program.code[access_.pc].stores_loaded_value;
    return excuses_ && !by_accident && store.channel == Channel::Thread && access_.channel == Channel::Thread;
  }

  /// The lanes whose read of shared memory comes after their own store of the value that it holds.
  Mask reading_back(WarpId warp, Pc read) const {
    const Zeroed<uint32_t>& heads = shadow_.heads[Shadow::WeakWrite];
    if (!excuses_ || !place_.object->owner || heads.empty()) return 0;
    Mask lanes = 0;
    for (uint32_t i = heads[cell_]; i != 0; i = shadow_.records[i].next) {
      const Record& store = shadow_.records[i];
      const bool is_own = store.warp == warp && store.channel == Channel::Thread;
      if (is_own && store.pc < read && (bytes_ & ~store.bytes) == 0) lanes |= store.lanes;
    }
    return lanes;
  }

  /// Whether one is a volatile store that the other polls for, as in CUB's look-back.
  bool is_signal(const Record& record) const {
    const Instruction& earlier = warp_.grid.program.code[record.pc];
    const Instruction& own = warp_.grid.program.code[access_.pc];
    return excuses_ && (earlier.polls || own.polls) && earlier.order == own.order;
  }

  Mask racers_in(const Record& record, int kind) const {
    const Mask racers = unordered(record, kind);
    if (racers == 0 || (kind == Shadow::StrongWrite && was_observed(record)) || is_signal(record)) return 0;
    if (record.channel != Channel::Thread || access_.channel != Channel::Thread) return racers;
    if (kind == Shadow::WeakWrite && !is_write(kind_))
      return has(reading_back(warp_.id, access_.pc), lane_) ? 0 : racers;
    const bool rewrites = !is_write(kind) && kind_ == Shadow::WeakWrite && !changes_;
    return rewrites ? racers & ~reading_back(record.warp, record.pc) : racers;
  }

  /// Whether this is a race of a plain read and a compare-and-swap.
  bool may_be_guess(const Record& record, int kind) const {
    return (kind == Shadow::WeakRead && is_compare_and_swap(access_.pc)) ||
           (kind_ == Shadow::WeakRead && is_compare_and_swap(record.pc));
  }

  /// Whether this is a race of a plain load, whose value can be followed.
  bool may_be_dropped(const Record& record, int kind) const {
    const bool is_load = kind_ == Shadow::WeakRead
                             ? access_.channel == Channel::Thread && access_.proxy == Proxy::Generic
                             : kind == Shadow::WeakRead && record.channel == Channel::Thread;
    return excuses_ && is_load && !may_be_guess(record, kind);
  }

  RacyReads::Read read_at(Spot spot, Time time) const {
    return {spot.warp, spot.lane, spot.pc, time, place_.object->label->id, cell_};
  }

  /// Notes the read of a race, which is this access or the record. The record then needs its racers no more.
  void collect_racy_read(Record& record, int kind, Mask racers) {
    RacyReads& racy = warp_.grid.racy_reads;
    const Spot own = spot_of(access_, lane_);
    const std::string_view reason = advice(record, kind);
    if (kind_ == Shadow::WeakRead) {
      const Spot writer{record.warp, first_lane(racers), record.pc};
      racy.writes.try_emplace(read_at(own, warp_.grid.now), RacingWrite{writer, reason});
      return;
    }
    for (int lane : Lanes{racers})
      racy.writes.try_emplace(read_at({record.warp, lane, record.pc}, record.time), RacingWrite{own, reason});
    record.lanes &= ~racers;
    if (shadow_.has_dropped_reads) racy.incomplete.insert(place_.object->label->id);
  }

  /// Whether this thread comes after a strong read that saw the strong write, or a later one.
  bool was_observed(const Record& write) const {
    const Zeroed<uint32_t>& heads = shadow_.heads[Shadow::StrongRead];
    for (uint32_t i = heads.empty() ? 0 : heads[cell_]; i != 0; i = shadow_.records[i].next) {
      const Record& read = shadow_.records[i];
      const bool later = read.time > write.time && (read.bytes & write.bytes) != 0;
      if (later && unordered(read, Shadow::StrongWrite) != read.lanes) return true;
    }
    return false;
  }

  void check_list(int kind) {
    edit_list(kind, [&](Record& record) {
      if ((record.bytes & bytes_) == 0) return true;
      // The stores before one to the same bytes have that value too.
      if (kind == kind_ && repeats(record)) return record.bytes != bytes_;
      const Mask racers = racers_in(record, kind);
      if (racers != 0 && may_be_dropped(record, kind)) {
        // Until the values are followed, each read counts as used.
        if (!warp_.grid.racy_reads.are_followed)
          report(record, kind, first_lane(racers), advice(record, kind));
        collect_racy_read(record, kind, racers);
        return kind_ != Shadow::WeakRead;
      }
      if (racers != 0) {
        report(record, kind, first_lane(racers), advice(record, kind));
      } else if (access_.proxy != Proxy::Generic && is_write(kind)) {
        check_proxy_fence(record, kind);
      }
      if (kind_ == Shadow::WeakWrite && !outlives_store(record, kind)) record.bytes &= ~bytes_;
      return racers == 0 || kind_ == Shadow::WeakWrite;
    });
  }

  /// Whatever would race with a record races with a weak write that follows it. But that race is excused for
  /// a second store of the same value, which a recent read could still have seen.
  bool outlives_store(const Record& record, int kind) const {
    return excuses_ && kind == Shadow::WeakRead && record.channel == Channel::Thread &&
           block_of(record.warp) == warp_.block.id && record.time >= warp_.block.order.synced_at;
  }

  /// Strong accesses race only when the scope of one leaves the other out. Blocks run in turn, so that shows
  /// between neighbours in the list.
  void check_scopes(int kind) {
    const Record& record = shadow_.records[shadow_.heads[kind][cell_]];
    const Scope scope = std::min(record.scope, access_.scope);
    const Geometry& geometry = warp_.grid.geometry;
    // Only the cluster can reach shared memory, and operations on an mbarrier need not say so.
    if (place_.object->owner || (record.bytes & bytes_) == 0) return;
    if (geometry.domain(block_of(record.warp), scope) == geometry.domain(warp_.block.id, scope)) return;
    if (const Mask racers = unordered(record, kind))
      report(record, kind, first_lane(racers), advice(record, kind));
  }

  void remember() {
    Zeroed<uint32_t>& heads = shadow_.heads[kind_];
    if (heads.empty()) heads = Zeroed<uint32_t>((place_.object->size >> shadow_.cell_bits) + 1);
    if (heads[cell_] != 0 && merge()) return;
    uint32_t index = shadow_.first_free;
    if (index != 0) {
      shadow_.first_free = shadow_.records[index].next;
    } else {
      if (shadow_.records.empty()) shadow_.records.emplace_back();
      index = static_cast<uint32_t>(shadow_.records.size());
      shadow_.records.emplace_back();
    }
    const uint32_t next = std::exchange(heads[cell_], index);
    shadow_.records[index] = {warp_.id, bit(lane_), warp_.grid.now, access_.pc,
                              next,     bytes_,     access_.scope,  access_.channel};
  }

  /// Drops the recent records that this access makes needless. Returns whether one could take its lane.
  bool merge() {
    // An update whose result is used comes after all the strong writes before it.
    const bool follows_all = access_.observes && kind_ == Shadow::StrongWrite;
    const bool crowded = shadow_.records.size() >= kManyRecords && !is_write(kind_);
    const bool keeps_all = kind_ == Shadow::WeakRead && !crowded &&
                           warp_.grid.racy_reads.kept_whole.contains(place_.object->label->id);
    bool merged = false;
    edit_list(kind_, [&](Record& record) {
      const bool is_own = record.warp == warp_.id && record.channel == access_.channel;
      merged = is_own && record.time == warp_.grid.now && record.pc == access_.pc && record.bytes == bytes_;
      if (merged) record.lanes |= bit(lane_);
      if (merged || keeps_all) return false;
      const Mask racers = follows_all ? 0 : unordered(record, Shadow::WeakWrite);
      const Mask kept = (record.bytes & ~bytes_) != 0 ? record.lanes : crowded ? 0 : racers;
      shadow_.has_dropped_reads |= kind_ == Shadow::WeakRead && kept != record.lanes;
      record.lanes = kept;
      return is_own || record.lanes == 0;
    });
    return merged;
  }

  void report(const Record& record, int kind, int lane, std::string_view reason) const {
    Findings& findings = warp_.grid.findings;
    const Label& label = *place_.object->label;
    Fault fault = fault_at(FindingKind::Race, access_, lane_, place_);
    fault.unless_guess = may_be_guess(record, kind);
    if (!fault.unless_guess) {
      if (!is_write(kind) || access_.action == Action::Write) findings.note_raced_read(record.pc, label);
      if (access_.action != Action::Write) findings.note_raced_read(access_.pc, label);
    }
    const Spot other{record.warp, lane, record.pc};
    fault.other = other;
    findings.report(fault, [&] {
      return formatted("{} races with a {} by {} at {}: {}", describe_access(access_, place_),
                       is_write(kind) ? "write" : "read", findings.describe_thread(other),
                       findings.describe_line(record.pc), reason);
    });
  }

  std::string_view advice(const Record& record, int kind) const {
    if (record.channel == Channel::Product)
      return "that wgmma may still be reading, until a wgmma.wait_group covers it";
    if (record.channel != Channel::Thread) return "that asynchronous copy may not be complete";
    if (is_strong(kind) && is_strong(kind_)) return "the scope of one leaves the other out";
    if (record.warp == warp_.id)
      return "no barrier lies between the two, and even the lanes of one warp need one";
    if (block_of(record.warp) == warp_.block.id) return "no __syncthreads() lies between the two";
    return "nothing orders the two blocks";
  }

  const Access& access_;
  const Warp& warp_;
  Shadow& shadow_;
  Place place_;
  int lane_;
  bool changes_;
  bool excuses_;
  int kind_;
  size_t cell_ = 0;
  uint16_t bytes_ = 0;
};

}  // namespace

const RacingWrite* check_races(const Access& access, int lane, Place place, bool changes) {
  Shadow& shadow = place.object->shadow;
  // Shared memory is often written in vectors and read in scalars.
  if (shadow.cell_bits == 0)
    shadow.cell_bits = place.object->owner ? 2 : std::clamp(std::countr_zero(access.size), 2, 4);
  Visit visit(access, lane, place, changes);
  const uint64_t end = place.offset + access.size;
  const RacingWrite* write = nullptr;
  for (uint64_t begin = place.offset; begin < end;) {
    const uint64_t cell = begin >> shadow.cell_bits;
    const uint64_t stop = std::min(end, (cell + 1) << shadow.cell_bits);
    visit.visit(cell,
                static_cast<uint16_t>(((1U << (stop - begin)) - 1) << (begin - (cell << shadow.cell_bits))));
    if (!write) write = visit.write_racing_with_read();
    begin = stop;
  }
  return write;
}

}  // namespace surefuse::sim

#include <algorithm>
#include <optional>
#include <set>

#include "lower/passes.h"

namespace surefuse::lower {
namespace {

using ir::Opcode;
using ir::Scope;
using ir::Value;
using Buffers = std::set<int>;

bool intersect(const Buffers& a, const Buffers& b) {
  return std::any_of(a.begin(), a.end(), [&](int buffer) { return b.contains(buffer); });
}

/// The shared buffers that some code touches, or that were touched since the last barrier that counts.
struct Accesses {
  Buffers written;
  Buffers read;
  Buffers written_for_cluster;
  Buffers read_remotely;

  void add(const Accesses& more) {
    written.insert(more.written.begin(), more.written.end());
    read.insert(more.read.begin(), more.read.end());
    written_for_cluster.insert(more.written_for_cluster.begin(), more.written_for_cluster.end());
    read_remotely.insert(more.read_remotely.begin(), more.read_remotely.end());
  }

  void pass_barrier(Scope scope) {
    *this = scope == Scope::Cluster ? Accesses{} : Accesses{{}, {}, written_for_cluster, read_remotely};
  }

  std::optional<Scope> barrier_before(const Accesses& next) const {
    if (intersect(written_for_cluster, next.read_remotely) || intersect(read_remotely, next.written))
      return Scope::Cluster;
    if (intersect(written, next.read) || intersect(read, next.written)) return Scope::Block;
    return std::nullopt;
  }
};

class BarrierInserter {
 public:
  explicit BarrierInserter(ir::Kernel& kernel) : kernel_(kernel) {}

  void run() {
    Accesses pending;
    kernel_.body = with_barriers(kernel_.body, pending);
    // A block's shared memory must outlive the other blocks' reads of it.
    if (!pending.read_remotely.empty()) kernel_.body.push_back(barrier(Scope::Cluster));
    init_mbarriers();
  }

 private:
  /// A cluster has one barrier, which is held from `ClusterArrive` until `ClusterWait`.
  bool meets_cluster(Value value) const {
    const ir::Instruction& instruction = kernel_[value];
    return instruction.opcode == Opcode::StoreAsync ||
           (instruction.opcode == Opcode::Barrier && instruction.scope == Scope::Cluster) ||
           std::any_of(instruction.body.begin(), instruction.body.end(),
                       [&](Value inner) { return meets_cluster(inner); });
  }

  /// They are set up at once, so that by the first `StoreAsync` nobody has to wait for that.
  void init_mbarriers() {
    ir::Block& body = kernel_.body;
    const auto first =
        std::find_if(body.begin(), body.end(), [&](Value value) { return meets_cluster(value); });
    if (std::none_of(first, body.end(),
                     [&](Value value) { return kernel_[value].opcode == Opcode::StoreAsync; }))
      return;
    body.insert(first, add_signal(kernel_, ir::Signal::ClusterWait));
    ir::Block setup;
    for (const Value value : body) {
      if (kernel_[value].opcode != Opcode::AwaitMbarrier) continue;
      setup.push_back(add_instruction(kernel_, {.opcode = Opcode::InitMbarrier,
                                                .number = kernel_[value].number,
                                                .buffer = kernel_[value].buffer}));
    }
    setup.push_back(add_signal(kernel_, ir::Signal::ClusterArrive));
    body.insert(body.begin(), setup.begin(), setup.end());
  }

  void add_barrier(Scope scope, ir::Block& block) {
    if (copies_) block.push_back(add_signal(kernel_, ir::Signal::AwaitCopies));
    block.push_back(barrier(scope));
  }
  Value barrier(Scope scope) { return add_instruction(kernel_, {.opcode = Opcode::Barrier, .scope = scope}); }

  Accesses accesses_of(Value value) const {
    const ir::Instruction& instruction = kernel_[value];
    Accesses all;
    for (const Value inner : instruction.body) all.add(accesses_of(inner));
    for (const Value inner : instruction.otherwise) all.add(accesses_of(inner));
    if (instruction.buffer == ir::kNone || kernel_.buffers[instruction.buffer].space != ir::Space::Shared)
      return all;
    if (instruction.opcode == Opcode::Store || instruction.opcode == Opcode::Copy)
      return {.written = {instruction.buffer}, .written_for_cluster = {instruction.buffer}};
    (instruction.opcode == Opcode::LoadRemote ? all.read_remotely : all.read).insert(instruction.buffer);
    return all;
  }

  /// The block must not be an instruction's own, since adding instructions moves the others.
  ir::Block with_barriers(const ir::Block& block, Accesses& pending) {
    ir::Block result;
    for (const Value value : block) {
      if (kernel_[value].opcode == Opcode::Barrier) pending.pass_barrier(kernel_[value].scope);
      const Accesses next = accesses_of(value);
      if (const std::optional<Scope> scope = pending.barrier_before(next)) {
        add_barrier(*scope, result);
        pending.pass_barrier(*scope);
      }
      result.push_back(value);
      if (kernel_[value].opcode == Opcode::For && next.barrier_before(next)) {
        separate_iterations(value, pending);
      } else {
        pending.add(next);
      }
    }
    return result;
  }

  /// The second pass sees what the iteration before has left pending. The loop may also not run at all.
  void separate_iterations(Value loop, Accesses& pending) {
    Accesses inside;
    ir::Block body = with_barriers(with_barriers(ir::Block(kernel_[loop].body), inside), inside);
    kernel_.instructions[loop].body = std::move(body);
    pending.add(inside);
  }

  ir::Kernel& kernel_;
  const bool copies_ = std::any_of(kernel_.instructions.begin(), kernel_.instructions.end(),
                                   [](const ir::Instruction& each) { return each.opcode == Opcode::Copy; });
};

}  // namespace

ir::Kernel insert_barriers(ir::Kernel kernel) {
  if (kernel.shared_bytes > 0) BarrierInserter(kernel).run();
  return kernel;
}

}  // namespace surefuse::lower

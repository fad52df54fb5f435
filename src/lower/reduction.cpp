#include "lower/reduction.h"

#include <algorithm>

#include "lower/prefix.h"
#include "support/integers.h"

namespace surefuse::lower {
namespace {

// More accumulators than this are in memory anyway, so unrolling would only add code.
constexpr std::int64_t kMostUnrolledOnGpu = 64;
constexpr std::int64_t kMostUnrolledOnCpu = 16;

bool same_loops(const Nest& a, const Nest& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Loop& x, const Loop& y) { return x.same_as(y); });
}

}  // namespace

Reduction::Reduction(Context& context, NodeId stage)
    : context_(context),
      stage_(stage),
      node_(context.group[stage]),
      loops_(context.schedule.placements[stage].loops),
      reducer_(context, {stage}) {
  const int count = std::ssize(loops_);
  const int first = context.schedule.first_reduced_loop(stage);
  int lanes_begin = first;
  for (int i = first; i + 1 < count; ++i) {
    if (context.schedule.reduces(stage, loops_[i]) && loops_[i].takes_folded_results()) lanes_begin = i + 1;
  }
  if (lanes_begin > first) levels_.push_back(make_level(first, lanes_begin));
  levels_.push_back(make_level(lanes_begin, count));
}

Reduction::Level Reduction::make_level(int begin, int end) const {
  Level level{begin};
  level.fold.ordered = node_.order.is_fixed() || context_.math.portable;
  level.fold.cluster_first = level.fold.ordered && !node_.order.is_fixed();
  for (int i = 0; i < std::ssize(loops_); ++i) {
    const Loop& loop = loops_[i];
    const bool is_thread = loop.parallel == Parallel::Thread;
    const Field field = is_thread ? context_.mapping.fields[stage_].at(loop.axis) : Field{};
    if (i < begin || !context_.schedule.reduces(stage_, loop)) {
      level.fold.kept_bits |= field.mask();
      if (i >= begin) level.kept.push_back(loop);
    } else if (i < end) {
      if (is_thread) level.fold.threads.push_back({field, context_.limit_of(loop)});
      if (loop.stands_for == Parallel::Cluster && context_.target.partitioned && !level.fold.cluster_first) {
        level.block = loop;
      } else if (loop.is_sequential() && loop.keeps_iterations_apart()) {
        level.apart.push_back(loop);
      }
      level.has_steps = level.has_steps || !loop.keeps_iterations_apart();
      level.fold.cluster = level.fold.cluster || loop.parallel == Parallel::Cluster;
      level.fold.vector = level.fold.vector || loop.parallel == Parallel::Vectorize;
    }
  }
  // Loops that stand in for a cluster or for threads fold when those would.
  std::stable_sort(level.apart.begin(), level.apart.end(),
                   [](const Loop& a, const Loop& b) { return a.stands_for < b.stands_for; });
  return level;
}

Reduction::Level* Reduction::level_at(int depth) {
  const auto level =
      std::find_if(levels_.begin(), levels_.end(), [&](const Level& each) { return each.depth == depth; });
  return level == levels_.end() ? nullptr : &*level;
}

std::vector<ir::Type> Reduction::accumulator_types(const Level& level) const {
  const int lanes = context_.lanes_of(level.fold.vector ? loops_ : level.kept);
  std::vector<ir::Type> types;
  for (const DType dtype : fuse::state_dtypes(node_)) types.push_back({dtype, lanes});
  if (node_.op != Op::Welford || node_.merges || lanes == 1) return types;

  // One count serves all lanes if a vector is in range as a whole or not at all.
  const schedule::AxisTree& tree = context_.schedule.tree;
  const schedule::Axis& vector = tree[loops_.back().axis];
  const bool is_whole = vector.kind == schedule::Axis::Kind::Inner && vector.divides &&
                        vector.limit == lanes && tree[vector.source].kind == schedule::Axis::Kind::Logical;
  if (!level.fold.vector || is_whole) types[Moments::kCount].lanes = 1;
  return types;
}

std::int64_t Reduction::most_fold_bytes(int depth) {
  const Level& level = *level_at(depth);
  // A vector that is folded is one number before it meets another wave, unless the order forbids that.
  const bool is_small = level.fold.vector && !level.fold.ordered;
  std::int64_t bytes = 0;
  for (const ir::Type& part : accumulator_types(level))
    bytes += size_of(part.dtype) * (is_small ? 1 : part.lanes);
  return bytes * context_.mapping.threads;
}

bool Reduction::unrolls(const Level& level) const {
  return level.accumulators->count() <= (context_.target.is_gpu() ? kMostUnrolledOnGpu : kMostUnrolledOnCpu);
}

void Reduction::open(int depth) {
  Level* level = level_at(depth);
  if (level == nullptr) return;
  Nest dimensions = level->apart;
  if (level->block) dimensions.push_back(*level->block);
  dimensions.insert(dimensions.end(), level->kept.begin(), level->kept.end());
  const StageBuffer& accumulators =
      level->accumulators.emplace(context_, stage_, dimensions, accumulator_types(*level), Memory::Registers);
  context_.indexer.repeat(accumulators.count(), unrolls(*level),
                          [&](const Expr& i) { accumulators.set(i, reducer_.identity()); });
}

State Reduction::step(const Coordinates& at, const State& operands) {
  const StageBuffer& accumulators = *levels_.back().accumulators;
  const Value in_range = context_.indexer.mask(at.open_guards(fuse::axis_set(node_.reduced)));
  const State before = accumulators.get(accumulators.index(at));
  State after = reducer_.step(before, operands);
  for (std::size_t part = 0; part < after.size(); ++part)
    after[part] = context_.builder.where(in_range, after[part], before[part]);
  accumulators.set(accumulators.index(at), after);
  return after;
}

void Reduction::close_piece(int depth, const std::map<NodeId, StageBuffer>& stages) {
  if (!node_.is_scan() || levels_.size() == 1 || levels_.back().depth != depth) return;
  const StageBuffer& earlier_tiles = *levels_.front().accumulators;
  const Prefix prefix =
      scan_threads(context_, reducer_, levels_.front().fold, levels_.back().accumulators->get(0).front());
  const State carried = earlier_tiles.get(0);
  const State before = reducer_.merge(carried, {prefix.before});
  earlier_tiles.set(0, reducer_.merge(carried, {prefix.total}));

  const StageBuffer& piece = stages.at(stage_);
  context_.indexer.repeat(piece.count(), true,
                          [&](const Expr& i) { piece.set(i, reducer_.merge(before, piece.get(i))); });
}

/// By halving, in place. The result is left with the first iteration of the loops that were kept apart.
void Reduction::fold_accumulators(const Level& level) const {
  const StageBuffer& accumulators = *level.accumulators;
  std::int64_t stride = accumulators.count();
  for (const Loop& loop : level.apart) {
    stride /= context_.limit_of(loop);
    for (std::int64_t left = context_.limit_of(loop); left > 1;) {
      const std::int64_t half = ceil_power_of_two(left) / 2;
      context_.indexer.repeat((left - half) * stride, unrolls(level), [&](const Expr& i) {
        const State lower = accumulators.get(i);
        accumulators.set(i, reducer_.merge(lower, accumulators.get(i + half * stride)));
      });
      left = half;
    }
  }
}

/// Folds the threads of each block that this one stands for, which is mostly just itself, and then the
/// blocks.
State Reduction::fold_blocks(const std::vector<Reduction*>& reductions, int depth, const Coordinates& at) {
  Context& context = reductions.front()->context_;
  const Level& model = *reductions.front()->level_at(depth);
  std::vector<NodeId> stages;
  stages.reserve(reductions.size());
  for (const Reduction* reduction : reductions) stages.push_back(reduction->stage_);
  const Reducer reducer(context, stages);

  std::vector<State> blocks(model.block ? context.limit_of(*model.block) : 1);
  for (std::int64_t block = 0; block < std::ssize(blocks); ++block) {
    Coordinates inside = at;
    if (model.block) inside.bind(model.block->axis, block, false);
    State joint;
    for (Reduction* reduction : reductions) {
      const Level& level = *reduction->level_at(depth);
      const State own = level.accumulators->get(level.accumulators->index(inside, std::ssize(level.apart)));
      joint.insert(joint.end(), own.begin(), own.end());
    }
    blocks[block] = fold_states(context, reducer, model.fold, joint);
  }
  return plan::fold_by_halves(std::move(blocks),
                              [&](const State& a, const State& b) { return reducer.merge(a, b); });
}

void Reduction::close_together(const std::vector<Reduction*>& reductions, int depth, const Coordinates& at,
                               const Deliver& deliver) {
  Context& context = reductions.front()->context_;
  for (Reduction* reduction : reductions) reduction->fold_accumulators(*reduction->level_at(depth));
  const Level& model = *reductions.front()->level_at(depth);
  context.enter(reductions.front()->stage_, model.kept, at, [&](const Coordinates& inside) {
    State joint = fold_blocks(reductions, depth, inside);

    auto next = joint.begin();
    for (Reduction* reduction : reductions) {
      const State own(next, next + std::ssize(fuse::state_dtypes(reduction->node_)));
      next += std::ssize(own);
      const Level& outer = reduction->levels_.front();
      if (outer.depth == depth) {
        deliver(reduction->stage_, inside, own);
        continue;
      }
      const Expr index = outer.accumulators->index(inside);
      outer.accumulators->set(
          index, outer.has_steps ? reduction->reducer_.merge(outer.accumulators->get(index), own) : own);
    }
  });
}

void Reduction::close(std::vector<Reduction*> reductions, int depth, const Coordinates& at,
                      const Deliver& deliver) {
  std::erase_if(reductions,
                [&](Reduction* each) { return each->node_.is_scan() || each->level_at(depth) == nullptr; });
  while (!reductions.empty()) {
    const Level& model = *reductions.front()->level_at(depth);
    auto others = std::stable_partition(reductions.begin(), reductions.end(), [&](Reduction* each) {
      const Level& level = *each->level_at(depth);
      return level.fold == model.fold && level.block.has_value() == model.block.has_value() &&
             same_loops(level.kept, model.kept);
    });
    std::int64_t bytes = 0;
    others = std::find_if(reductions.begin() + 1, others, [&](Reduction* each) {
      bytes += each->most_fold_bytes(depth);
      return bytes > schedule::kMostFoldBytes;
    });
    close_together({reductions.begin(), others}, depth, at, deliver);
    reductions.erase(reductions.begin(), others);
  }
}

}  // namespace surefuse::lower

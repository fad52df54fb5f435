#include "lower/product/pipeline.h"

#include "lower/product/producer.h"
#include "lower/product/roles.h"
#include "support/integers.h"

namespace surefuse::lower {
namespace {

using schedule::kWarpThreads;

void initialize_barriers(Tiling& tiling, const Producer& producer) {
  const schedule::ProductParameters& p = tiling.parameters;
  const int consumers = p.consumer_threads() / kWarpThreads;
  tiling.init_barriers(tiling.full, p.stages, producer.arrivals());
  tiling.init_barriers(tiling.empty, p.stages, consumers * p.cluster());
  tiling.init_barriers(tiling.staged_full, 1, consumers);
  tiling.init_barriers(tiling.staged_empty, 1,
                       p.epilogue_threads > 0 ? p.epilogue_threads / kWarpThreads : consumers);
  if (tiling.context.target.has_wgmma) tiling.statement(TileOp::PublishBarriers);
}

/// The consumers' warps come first, then the epilogue's, and then the producers'.
void build_roles(Tiling& tiling, Producer& producer) {
  Builder& builder = tiling.builder;
  const schedule::ProductParameters& p = tiling.parameters;
  const int consumers = p.consumer_threads();
  const int first_producer = consumers + p.epilogue_threads;
  const Value warp =
      builder.cast(builder.named(tiling.statement(TileOp::WarpIndex), "warp"), tiling.indexer.dtype());
  const auto is_before = [&](int thread) {
    return builder.apply(Op::Less, {warp, tiling.value(thread / kWarpThreads)});
  };
  const auto set_registers = [&](int count) {
    if (p.consumer_registers == 0) return;
    tiling.statement(TileOp::SetRegisters,
                     {tiling.constant(count), tiling.constant(count == p.consumer_registers ? 1 : 0)});
  };

  if (!builder.kernel().awaits_caller) tiling.signal(ir::Signal::LaunchDependents);
  builder.branch(is_before(kWarpThreads), [&] {
    tiling.in_one_lane([&] {
      tiling.prefetch_maps();
      initialize_barriers(tiling, producer);
    });
  });
  builder.effect({.opcode = ir::Opcode::Barrier});
  if (p.cluster() > 1) {
    tiling.signal(ir::Signal::ClusterArrive);
    tiling.signal(ir::Signal::ClusterWait);
  }

  const auto consume = [&] {
    set_registers(p.consumer_registers);
    tiling.signal(ir::Signal::AwaitDependencies);
    const Expr own = tiling.indexer.variable(warp, consumers / kWarpThreads);
    tiling.for_each_tile([&](const Tile& tile) {
      consume_tile(tiling, tile, own);
      if (p.epilogue_threads == 0) finish_tile(tiling, tile, 0, consumers);
    });
  };
  const auto finish = [&] {
    tiling.signal(ir::Signal::AwaitDependencies);
    tiling.for_each_tile([&](const Tile& tile) { finish_tile(tiling, tile, consumers, p.epilogue_threads); });
  };
  const auto produce = [&] {
    const Value own = builder.apply(Op::Sub, {warp, tiling.value(first_producer / kWarpThreads)});
    producer.run(tiling.indexer.variable(own, p.producer_threads / kWarpThreads));
  };
  builder.branch(is_before(consumers), consume, [&] {
    set_registers(p.other_registers);
    if (p.epilogue_threads == 0) return produce();
    builder.branch(is_before(first_producer), finish, produce);
  });
}

}  // namespace

LoweredKernel build_pipeline(const schedule::ProductSchedule& product, const plan::Target& target,
                             const plan::MathOptions& math) {
  const schedule::ProductParameters& p = product.parameters;
  const Mapping mapping{.threads = p.threads(), .cluster = p.cluster()};
  Context context(product.schedule, mapping, target, math);
  ir::Kernel& kernel = context.builder.kernel();
  kernel.resident_blocks = 1;
  kernel.multiplier = p.multiplier;
  kernel.rounds_to_tf32 = product.structure.is_tf32;

  Tiling tiling(context, product);
  Producer producer(tiling);
  build_roles(tiling, producer);
  return tiling.finish(tiling.blocks());
}

std::int64_t rounding_depth(const fuse::Group& group, plan::Multiplier multiplier) {
  // On Ampere, which errs most, a step cuts five terms of TF32 or nine of 16 bits, and then their sum.
  constexpr std::int64_t kTermsOfStep = 4;
  constexpr std::int64_t kRoundingsOfStep = 7;
  const std::int64_t depth = group.value_of(group.extents[fuse::kDepthAxis]);
  const bool is_exact = multiplier == plan::Multiplier::Fma;
  return (is_exact ? depth : ceil_quotient(depth, kTermsOfStep) * kRoundingsOfStep) + plan::kMostSegments;
}

}  // namespace surefuse::lower

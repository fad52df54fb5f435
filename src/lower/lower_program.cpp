#include "lower/lower_program.h"

#include <set>

#include "fuse/fuse.h"
#include "fuse/localize.h"
#include "fuse/product.h"
#include "lower/attention/pipeline.h"
#include "lower/cpu/kernels.h"
#include "lower/indexer.h"
#include "lower/kernel_memo.h"
#include "lower/multi_launch.h"
#include "lower/paired_launch.h"
#include "lower/passes.h"
#include "lower/peephole.h"
#include "lower/product/pipeline.h"
#include "lower/report.h"
#include "lower/sort/sort_builder.h"
#include "lower/workspace.h"
#include "plan/plan.h"
#include "schedule/automatic.h"
#include "schedule/look_back.h"
#include "schedule/manual.h"
#include "schedule/second_stage.h"
#include "schedule/verify.h"
#include "support/error.h"
#include "support/integers.h"

namespace surefuse::lower {
namespace {

std::vector<int> fastest_axes(const graph::Program& program, const fuse::Call& call) {
  std::vector<int> axes(call.inputs.size(), -1);
  for (std::size_t input = 0; input < axes.size(); ++input) {
    const graph::Shape& shape = program[program.inputs[input].value].shape;
    const std::vector<std::int64_t>& strides = call.inputs[input].strides;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (strides[axis] == 0 || graph::evaluate(shape[axis], call.symbols) <= 1) continue;
      if (axes[input] < 0 || std::abs(strides[axis]) <= std::abs(strides[axes[input]])) axes[input] = axis;
    }
  }
  return axes;
}

class ProgramLowering {
 public:
  ProgramLowering(const graph::Program& source, const plan::Target& target, const plan::MathOptions& math,
                  KernelMemo& memo)
      : source_(source), target_(target), math_(math), memo_(memo) {
    lowered_.reduction_depths.resize(source.nodes.size());
  }

  LoweredProgram run(const fuse::Call& call) {
    const bool is_by_hand = schedule::is_scheduled_by_hand(source_, call.symbols);
    const plan::Plan plan = plan_call(source_, call, target_, math_);
    fuse::Fusion fusion = fuse_call(source_, call, plan);
    const std::vector<graph::ScheduleCommand>& commands = plan.program.schedule;
    for (fuse::Group& group : fusion.groups) {
      original_names_ = fuse::localize(group);
      if (fuse::has_product(group)) {
        add_product(std::move(group));
        continue;
      }
      if (fuse::has_attention(group)) {
        add_attention(std::move(group));
        continue;
      }
      if (fuse::has_sort(group)) {
        add_sort(schedule::schedule_sort(std::move(group), target_));
        continue;
      }
      std::optional<Schedule> by_hand =
          is_by_hand ? schedule::schedule_by_hand(group, commands, source_) : std::nullopt;
      const std::string options =
          formatted("{} {} {}", math_.portable, math_.fma, by_hand ? schedule::describe(commands) : "");
      Schedule first =
          by_hand ? std::move(*by_hand) : schedule::schedule_automatically(std::move(group), target_, math_);
      const std::string identity = options + identity_of(first);
      if (std::optional<fuse::Group> board = schedule::add_board(first, fusion.temporaries)) {
        const Schedule clearing = schedule::schedule_automatically(std::move(*board), target_, math_);
        add_loops(clearing, options + identity_of(clearing));
      }
      std::optional<fuse::Group> rest = schedule::split_off_second_stage(first, fusion.temporaries);
      add_loops(first, identity);
      if (!rest) continue;
      rest->is_further_piece = first.group.is_further_piece;
      const Schedule second = schedule::schedule_automatically(std::move(*rest), target_, math_);
      add_loops(second, identity + identity_of(second));
    }
    for (fuse::Intermediate& tensor : fusion.temporaries) {
      lowered_.temporaries.push_back({std::move(tensor.name), tensor.dtype, std::move(tensor.shape)});
    }
    lowered_.donations = std::move(fusion.donations);
    merge_launches(lowered_, call, target_, memo_);
    pair_launches(lowered_, call, target_, memo_);
    place_temporaries(lowered_);
    lowered_.updated = std::move(fusion.updated);
    lowered_.hides_operand = fusion.hides_operand;
    return std::move(lowered_);
  }

 private:
  static std::string identity_of(const Schedule& schedule) {
    return fuse::describe(schedule.group) + schedule::describe(schedule.group, schedule.sizes());
  }

  LoweredKernel lower_kernel(const Schedule& given, const std::string& identity) const {
    schedule::verify(given);
    const Schedule schedule = adapt_to_target(given, target_);
    const std::optional<schedule::LoopTree> loops = schedule::build_loop_tree(schedule);
    invariant(loops.has_value(), "a schedule's stages can be put in order");
    const Mapping mapping = map_to_hardware(schedule, *loops, target_);

    LoopNest nest = build_loop_nest(schedule, *loops, mapping, target_, math_);
    ir::Kernel kernel = insert_barriers(std::move(nest.kernel));
    if (target_.has_dependent_launch) kernel = as_dependent_launch(std::move(kernel), schedule);
    graph::Expr grid = mapping.cluster;
    for (const AxisId axis : mapping.block_axes) grid = grid * schedule.tree[axis].extent;
    return finished({std::move(kernel), std::move(grid), std::move(nest.divisors), mapping.memories},
                    schedule, identity + partition_variant(schedule, target_));
  }

  LoweredKernel finished(LoweredKernel lowered, const Schedule& schedule, const std::string& identity) const {
    ir::Kernel& kernel = lowered.kernel = run_peepholes(std::move(lowered.kernel), target_);
    kernel.identity = identity;
    kernel.name = kernel_name(schedule.group, identity);
    kernel.comments = {formatted("Scheduled as: {}{}{}.", schedule.scheduler,
                                 schedule.parameters.empty() ? "" : ", with ", schedule.parameters),
                       formatted("Sizes: {}.", schedule::describe(schedule.group, schedule.sizes()))};
    verify(kernel);
    if (kernel.shared_bytes > target_.shared_bytes) {
      fail("the schedule needs {} bytes of shared memory, and a block on {} has {}", kernel.shared_bytes,
           target_.name, target_.shared_bytes);
    }
    return lowered;
  }

  void add_loops(const Schedule& schedule, const std::string& identity) {
    add_launch(schedule, memo_.find_or_add(identity, [&] { return lower_kernel(schedule, identity); }));
  }

  /// For a kernel whose lowering makes its own loops, from the schedule's parameters.
  template <class Build>
  void add_tiles(const Schedule& schedule, const Build& build) {
    const std::string identity =
        identity_of(schedule) + schedule.parameters + (math_.portable ? " portable" : "");
    add_launch(schedule, memo_.find_or_add(identity, [&] { return finished(build(), schedule, identity); }));
  }

  void add_product(fuse::Group group) {
    const auto add = [&](const Schedule& schedule, plan::Multiplier multiplier, const auto& build) {
      add_tiles(schedule, build);
      for (const NodeId node : schedule.group.nodes_of(fuse::Node::Kind::Product))
        lowered_.reduction_depths[schedule.group[node].origin] = rounding_depth(schedule.group, multiplier);
    };
    if (!target_.is_gpu()) {
      const schedule::CpuProductSchedule product = schedule::schedule_cpu_product(std::move(group));
      add(product.schedule, plan::Multiplier::Fma,
          [&] { return build_cpu_product(product, target_, math_); });
      count_as_bytes(product.schedule.group, fuse::kResultAxes | fuse::axis_bit(fuse::kDepthAxis));
    } else if (target_.has_mma) {
      const schedule::ProductSchedule product = schedule::schedule_product(std::move(group), target_);
      add(product.schedule, product.parameters.multiplier,
          [&] { return build_pipeline(product, target_, math_); });
    } else {
      const Schedule plain = schedule::schedule_plain_product(std::move(group));
      add(plain, plan::Multiplier::Fma, [&] { return build_plain_product(plain, target_, math_); });
    }
  }

  void add_attention(fuse::Group group) {
    if (target_.is_gpu()) {
      const schedule::AttentionSchedule attention = schedule::schedule_attention(std::move(group), target_);
      add_tiles(attention.schedule, [&] { return build_attention(attention, target_, math_); });
    } else {
      const schedule::CpuAttentionSchedule attention = schedule::schedule_cpu_attention(std::move(group));
      add_tiles(attention.schedule, [&] { return build_cpu_attention(attention, target_, math_); });
      count_as_bytes(attention.schedule.group, fuse::axis_bit(fuse::kValueDepthAxis) - 1);
    }
  }

  /// The last launch has a multiply-add for each point of these axes, which makes threads pay as bytes do.
  void count_as_bytes(const fuse::Group& group, fuse::AxisSet axes) {
    constexpr std::int64_t kMultiplyAddsInTimeOfByte = 4;
    lowered_.launches.back().bytes_moved += group.value_of(group.size_of(axes)) / kMultiplyAddsInTimeOfByte;
  }

  void add_sort(const schedule::SortSchedule& sort) {
    const schedule::SortParameters& p = sort.parameters;
    // How many threads a block has follows from the target, which a kernel's name must not.
    const std::string identity =
        identity_of(sort.schedule) + formatted("{} {} {} {}", p.tile, p.kept, p.is_whole_row, math_.portable);
    add_launch(sort.schedule, memo_.find_or_add(identity, [&] {
      return finished(build_sort(sort, target_, math_), sort.schedule, identity);
    }));
  }

  void add_launch(const Schedule& schedule, const std::shared_ptr<const LoweredKernel>& lowered) {
    record(schedule, lowered->memories);

    const fuse::Group& group = schedule.group;
    Launch launch{.kernel = {lowered, &lowered->kernel},
                  .blocks = group.value_of(lowered->grid),
                  .grid = lowered->grid,
                  .bytes_moved = fuse::bytes_moved(group),
                  .gap = group.gap,
                  .checks = group.checks,
                  // A reduction's second stage has to wait for its first.
                  .is_further_piece = group.is_further_piece && schedule::main_reduction(group) == nullptr,
                  .scheduler = schedule.scheduler,
                  .parameters = schedule.parameters,
                  .declined = schedule.declined,
                  .cut_reason = group.cut_reason};
    for (const int number : used_arguments(group)) {
      const fuse::Argument& argument = group.arguments[number];
      launch.arguments.push_back(
          {static_cast<Argument::Kind>(argument.storage.kind), argument.storage.index});
    }
    for (const fuse::Symbol& symbol : group.symbols)
      launch.arguments.push_back({Argument::Kind::Size, symbol.value});
    for (const graph::Expr& size : lowered->map_sizes)
      launch.arguments.push_back({Argument::Kind::Size, group.value_of(size)});
    for (const graph::Expr& divisor : lowered->divisors) {
      const Inverse inverse = invert(group.value_of(divisor));
      launch.arguments.push_back({Argument::Kind::Size, inverse.multiplier});
      launch.arguments.push_back({Argument::Kind::Size, inverse.shift});
    }
    lowered_.launches.push_back(std::move(launch));
  }

  void record(const Schedule& schedule, const std::vector<Memory>& memories) {
    for (TensorReport& tensor : report_tensors(schedule, memories, source_, std::ssize(lowered_.launches))) {
      if (original_names_.contains(tensor.name)) tensor.name = original_names_.at(tensor.name);
      if (reported_.insert(tensor.name).second) lowered_.tensors.push_back(std::move(tensor));
    }
    for (const NodeId node : schedule.group.nodes_of(fuse::Node::Kind::Reduce)) {
      // A reduction in several levels has fewer elements at each, and is as deep as they are together.
      const fuse::Group& group = schedule.group;
      const graph::ValueId origin = group[node].origin;
      std::int64_t& elements = level_elements_[{origin, group[node].merges}];
      if (!group.is_further_piece) elements = group.value_of(group.size_of(group[node].loop_axes()));
      std::int64_t& level = level_depths_[{origin, group[node].merges, elements}];
      const std::int64_t deeper = std::max<std::int64_t>(reduction_depth(schedule, node) - level, 0);
      level += deeper;
      lowered_.reduction_depths[origin] += deeper;
    }
  }

  const graph::Program& source_;
  const plan::Target& target_;
  const plan::MathOptions& math_;
  KernelMemo& memo_;
  LoweredProgram lowered_;
  std::map<std::string, std::string> original_names_;  // of the present group's arguments
  std::set<std::string> reported_;
  std::map<std::tuple<graph::ValueId, bool, std::int64_t>, std::int64_t> level_depths_;
  // Of the latest level's first piece.
  std::map<std::pair<graph::ValueId, bool>, std::int64_t> level_elements_;
};

}  // namespace

plan::Plan plan_call(const graph::Program& program, const fuse::Call& call, const plan::Target& target,
                     const plan::MathOptions& math) {
  const bool is_by_hand = schedule::is_scheduled_by_hand(program, call.symbols);
  return plan::make_plan(program, call.symbols, fastest_axes(program, call), target, math,
                         is_by_hand ? schedule::kPlanAsWritten : plan::Options{});
}

fuse::Fusion fuse_call(const graph::Program& program, const fuse::Call& call, const plan::Plan& plan) {
  const bool is_by_hand = schedule::is_scheduled_by_hand(program, call.symbols);
  return fuse::fuse(plan, call, is_by_hand ? schedule::kFuseAsWritten : fuse::Options{});
}

LoweredProgram lower_program(const graph::Program& program, const fuse::Call& call,
                             const plan::Target& target, const plan::MathOptions& math, KernelMemo* memo) {
  KernelMemo own;
  return ProgramLowering(program, target, math, memo != nullptr ? *memo : own).run(call);
}

}  // namespace surefuse::lower

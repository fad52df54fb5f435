#include "lower/paired_launch.h"

#include <algorithm>

#include "lower/kernel_memo.h"
#include "lower/launch_memory.h"
#include "lower/passes.h"
#include "support/format.h"
#include "support/kernel_name.h"

namespace surefuse::lower {
namespace {

using ir::Opcode;

// With more, a kernel's time is no longer its latency.
constexpr std::int64_t kMostBlocksOnProcessor = 2;
constexpr std::int64_t kSharedBytesOfDriver = 1024;  // for each block
// So that both fit the 4 KB of parameters, with their tensor maps.
constexpr std::size_t kMostParameters = 128;

/// The code for tensor cores is named by a tile's width alone.
bool multiply_alike(const ir::Kernel& a, const ir::Kernel& b) {
  const auto forms = [](const ir::Kernel& kernel) {
    std::vector<std::pair<DType, bool>> found;
    for (const ir::Buffer& buffer : kernel.buffers) {
      if (buffer.tiles) found.emplace_back(buffer.dtype, buffer.tiles->depth_is_inner);
    }
    return found;
  };
  return a.multiplier == b.multiplier && a.rounds_to_tf32 == b.rounds_to_tf32 && forms(a) == forms(b);
}

bool can_pair(const Launch& first, const Launch& second, const plan::Target& target) {
  const auto is_plain = [](const Launch& launch) {
    const ir::Kernel& kernel = *launch.kernel;
    // Warps that trade registers would hold those of a whole SM.
    const bool trades_registers = std::ranges::any_of(kernel.instructions, [](const ir::Instruction& each) {
      return each.opcode == Opcode::Tile && each.number == static_cast<int>(ir::TileOp::SetRegisters);
    });
    return kernel.is_dependent_launch && kernel.cluster == 1 && kernel.instances == 1 && !trades_registers &&
           kernel.parameters.size() <= kMostParameters;
  };
  const ir::Kernel& a = *first.kernel;
  const ir::Kernel& b = *second.kernel;
  const std::int64_t shared_bytes = std::max(a.shared_bytes, b.shared_bytes);
  const std::int64_t resident =
      std::min((target.shared_bytes + kSharedBytesOfDriver) / (shared_bytes + kSharedBytesOfDriver),
               kMostBlocksOnProcessor);
  return first.gap == second.gap && first.blocks + second.blocks <= resident * target.processors &&
         (a.threads == b.threads || shared_bytes == 0) && is_plain(first) && is_plain(second) &&
         multiply_alike(a, b);
}

ir::Value add_apply(ir::Kernel& kernel, graph::Op op, DType dtype, std::vector<ir::Value> operands) {
  return add_instruction(
      kernel, {.opcode = Opcode::Apply, .type = {dtype}, .operands = std::move(operands), .op = op});
}

/// Gives the part's body, with everything numbered anew. If there is a `block`, it is the part's index.
ir::Block append(ir::Kernel& pair, ir::Kernel part, ir::Value block) {
  const auto shift = [](int& number, const auto& earlier) {
    if (number != ir::kNone) number += static_cast<int>(earlier.size());
  };
  for (ir::Value& value : part.body) shift(value, pair.instructions);
  for (ir::Instruction& each : part.instructions) {
    for (std::vector<ir::Value>* values : {&each.operands, &each.body, &each.otherwise}) {
      for (ir::Value& value : *values) shift(value, pair.instructions);
    }
    shift(each.buffer, pair.buffers);
    if (each.opcode == Opcode::Copy || each.opcode == Opcode::StoreAsync) shift(each.number, pair.buffers);
    if (each.opcode == Opcode::Parameter) shift(each.number, pair.parameters);
    if (each.opcode == Opcode::Map) shift(each.number, pair.maps);
    if (each.opcode == Opcode::BlockIndex && block != ir::kNone)
      each = {.opcode = Opcode::Apply, .type = each.type, .operands = {block}, .op = graph::Op::Cast};
  }
  for (ir::Parameter& parameter : part.parameters) shift(parameter.buffer, pair.buffers);
  for (TensorMapRecipe& map : part.maps) {
    shift(map.pointer, pair.parameters);
    shift(map.sizes, pair.parameters);
  }
  std::ranges::move(part.instructions, std::back_inserter(pair.instructions));
  std::ranges::move(part.buffers, std::back_inserter(pair.buffers));
  std::ranges::move(part.parameters, std::back_inserter(pair.parameters));
  std::ranges::move(part.maps, std::back_inserter(pair.maps));
  if (part.threads == pair.threads) return part.body;

  const ir::Value thread = add_instruction(pair, {.opcode = Opcode::ThreadIndex});
  const ir::Value threads =
      add_instruction(pair, {.literal = graph::Literal::of_integer(DType::I32, part.threads)});
  const ir::Value takes_part = add_apply(pair, graph::Op::Less, DType::Bool, {thread, threads});
  return {
      thread, threads, takes_part,
      add_instruction(pair, {.opcode = Opcode::If, .operands = {takes_part}, .body = std::move(part.body)})};
}

/// Its parameters are the first kernel's number of blocks, and then those of both kernels.
ir::Kernel pair_kernels(const ir::Kernel& a, const ir::Kernel& b, const std::string& identity) {
  ir::Kernel pair{
      .name = with_hash(formatted("{}_and_{}", without_hash(a.name), without_hash(b.name)), identity),
      .identity = identity,
      .comments = {formatted("Its first blocks run {}, and the others {}.", a.name, b.name)},
      .parameters = {{"first_blocks", DType::I32}},
      .threads = std::max(a.threads, b.threads),
      .resident_blocks = std::min(a.resident_blocks, b.resident_blocks),
      .shared_bytes = std::max(a.shared_bytes, b.shared_bytes),
      .is_dependent_launch = true,
      .awaits_caller = a.awaits_caller && b.awaits_caller,
      .multiplier = a.multiplier,
      .rounds_to_tf32 = a.rounds_to_tf32,
      .one_nan = a.one_nan};
  const ir::Value block = add_instruction(pair, {.opcode = Opcode::BlockIndex});
  const ir::Value first_blocks = add_instruction(pair, {.opcode = Opcode::Parameter});
  const ir::Value is_first = add_apply(pair, graph::Op::Less, DType::Bool, {block, first_blocks});
  const ir::Value in_second = add_apply(pair, graph::Op::Sub, DType::I32, {block, first_blocks});
  ir::Instruction choice{.opcode = Opcode::If, .operands = {is_first}};
  choice.body = append(pair, a, ir::kNone);
  choice.otherwise = append(pair, b, in_second);
  pair.body = {block, first_blocks, is_first, in_second, add_instruction(pair, std::move(choice))};
  return pair;
}

Launch paired(Launch first, const Launch& second, KernelMemo& memo) {
  const std::string identity = formatted("{} beside {}", first.kernel->identity, second.kernel->identity);
  const std::shared_ptr<const LoweredKernel> lowered = memo.find_or_add(
      identity, [&] { return LoweredKernel{pair_kernels(*first.kernel, *second.kernel, identity)}; });
  first.kernel = {lowered, &lowered->kernel};
  first.arguments.insert(first.arguments.begin(), {Argument::Kind::Size, first.blocks});
  first.arguments.insert(first.arguments.end(), second.arguments.begin(), second.arguments.end());
  first.checks.insert(first.checks.end(), second.checks.begin(), second.checks.end());
  first.grid = first.blocks += second.blocks;
  first.bytes_moved += second.bytes_moved;
  first.scheduler += " beside " + second.scheduler;
  first.parameters += "; " + second.parameters;
  return first;
}

}  // namespace

void pair_launches(LoweredProgram& program, const fuse::Call& call, const plan::Target& target,
                   KernelMemo& memo) {
  std::vector<Launch>& launches = program.launches;
  if (std::ranges::none_of(launches, [](const Launch& each) { return each.kernel->multiplier.has_value(); }))
    return;
  const LaunchMemory memory(program, call);
  std::vector<Launch> result;
  std::vector<int> new_numbers;
  bool is_single = false;
  for (Launch& launch : launches) {
    const bool pairs =
        is_single && can_pair(result.back(), launch, target) && memory.are_independent(result.back(), launch);
    if (pairs) {
      result.back() = paired(std::move(result.back()), launch, memo);
    } else {
      result.push_back(std::move(launch));
    }
    is_single = !pairs;
    new_numbers.push_back(static_cast<int>(result.size()) - 1);
  }
  for (TensorReport& tensor : program.tensors) tensor.launch = new_numbers[tensor.launch];
  launches = std::move(result);
}

}  // namespace surefuse::lower

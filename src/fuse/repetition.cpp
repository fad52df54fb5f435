#include "fuse/repetition.h"

#include <algorithm>

#include "plan/cost.h"

namespace surefuse::fuse {
namespace {

using graph::Op;

// A GPU's launch takes 2 microseconds. A CPU's takes a tenth of that, on one core.
constexpr Prices kGpuPrices{.spare = 8, .launch = 5e7, .byte = plan::kInstructionsPerByte};
constexpr Prices kCpuPrices{.spare = 2, .launch = 2e5, .byte = 2};

// In instructions, over all copies. Past this, compiling them takes longer than another kernel would.
constexpr double kMostCopiedCode = 256;
// As `code_size_of` counts. The time to compile a longer function grows faster than its length.
constexpr int kMostUnrolledCode = 2048;
constexpr int kCodeOfGather = 16;

// In nodes. Users further apart may well end up in different kernels.
constexpr ValueId kLongestLocalLife = 128;
// A single number is computed once for all the elements of a thread.
constexpr double kElementsOfThread = 16;

bool passes_on(const Context& context, ValueId user) {
  const graph::Node& node = context[user];
  return graph::is_view(node.op) ||
         (node.op == Op::Cast && size_of(node.dtype) > size_of(context[node.operands[0]].dtype));
}

/// Whether a view computes its operand only for the elements that come from it. A pad of rows of one element
/// does, since all of a row's padding is in lanes that are known when compiling.
bool is_part_of(const Context& context, ValueId operand, ValueId view) {
  const graph::Shape& shape = context[operand].shape;
  const graph::Node& node = context[view];
  return node.op == Op::Cat ||
         (node.op == Op::Pad && !shape.empty() && shape.back() == 1 && node.shape.back() != 1);
}

/// Finds each value's post-dominator, over the users that take it element for element.
void mark_local_values(const Context& context, std::vector<Repetition>& repetitions) {
  constexpr ValueId kUnused = -1;
  const auto none = static_cast<ValueId>(repetitions.size());
  std::vector<ValueId> meeting(none, kUnused);
  for (ValueId user = none - 1; user >= 0; --user) {
    if (meeting[user] == kUnused || meeting[user] > user + kLongestLocalLife ||
        !context.outputs_of(user).empty())
      meeting[user] = none;
    repetitions[user].is_local = meeting[user] != none;
    for (const ValueId operand : context[user].operands) {
      const bool is_one_for_one =
          graph::is_elementwise(context[user].op) && context[operand].shape == context[user].shape;
      ValueId a = is_one_for_one ? user : none;
      ValueId& b = meeting[operand];
      if (b == kUnused) b = a;
      while (a != b && std::max(a, b) <= operand + kLongestLocalLife && std::max(a, b) != none) {
        ValueId& earlier = a < b ? a : b;
        earlier = meeting[earlier];
      }
      b = std::max(a, b);
    }
  }
}

}  // namespace

const Prices& prices_for(const Context& context) {
  return context.plan().is_for_cpu ? kCpuPrices : kGpuPrices;
}

int code_size_of(Op op) {
  // These have a second path, for large arguments.
  if (op == Op::Sin || op == Op::Cos || op == Op::Tan || op == Op::Pow) return 96;
  return graph::is_elementary(op) || op == Op::Philox ? 16 : 1;
}

bool compiles_quickly(const Group& unrolled) {
  int size = 0;
  for (const Node& node : unrolled.nodes)
    size += node.kind == Node::Kind::Load && !node.operands.empty() ? kCodeOfGather : code_size_of(node.op);
  return size <= kMostUnrolledCode;
}

std::vector<Repetition> count_repetitions(const Context& context) {
  const ValueId count = static_cast<ValueId>(context.program().nodes.size());
  std::vector<Repetition> repetitions(count);
  // Users that take a value at their own index share one evaluation of it. Each view asks for another.
  std::vector<double> shared(count);
  for (ValueId user = count - 1; user >= 0; --user) {
    const graph::Node& node = context[user];
    const auto elements = static_cast<double>(context.elements(user));
    if (!context.outputs_of(user).empty()) shared[user] = std::max(shared[user], elements);
    Repetition& own = repetitions[user];
    if (shared[user] > 0) own = {own.evaluations + shared[user], own.copies + 1};

    for (const ValueId operand : node.operands) {
      const auto its_elements = static_cast<double>(context.elements(operand));
      if (!passes_on(context, user)) {
        shared[operand] = std::max(shared[operand], graph::is_elementwise(node.op) ? elements : its_elements);
      } else if (node.op == Op::Cast && own.copies <= 1) {
        shared[operand] = std::max(shared[operand], own.evaluations);
      } else {
        const double share = is_part_of(context, operand, user) && elements > 0 ? its_elements / elements : 1;
        repetitions[operand].evaluations += share * own.evaluations;
        repetitions[operand].copies += own.copies;
      }
    }
  }
  mark_local_values(context, repetitions);
  return repetitions;
}

bool is_repeated_too_often(const Context& context, ValueId value, const Repetition& repetition,
                           double instructions) {
  if (!context.options().uses_sizes) return false;
  if ((repetition.copies - 1) * instructions > kMostCopiedCode) return true;
  const Prices& prices = prices_for(context);
  const double evaluations = repetition.evaluations / (context.elements(value) == 1 ? kElementsOfThread : 1);
  const double repeats = evaluations - static_cast<double>(context.elements(value));
  const double storing = prices.launch + 2 * prices.byte * static_cast<double>(context.bytes(value));
  return repeats > 0 && repeats * (instructions - prices.spare) > storing;
}

}  // namespace surefuse::fuse

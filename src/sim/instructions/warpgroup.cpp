// `wgmma`: the asynchronous products of a warpgroup. Each of its four warps computes 16 rows at once, but
// reads shared memory in a channel of its own, and keeps its registers in flight until a wait.
#include "sim/instructions/matrix_descriptor.h"
#include "sim/instructions/opcodes.h"
#include "sim/warp.h"
#include "support/format.h"
#include "support/numbers.h"

namespace surefuse::sim {
namespace {

constexpr int kRowsPerWarp = 16;
constexpr int kWidest = 256;
/// Of a row of A, in every type. A sparse one stands for twice as many.
constexpr int kDepthBytes = 32;

int depth_of(Type type) { return kDepthBytes / static_cast<int>(bytes_of(type)); }

/// Calls `visit` for each warp of the warpgroup that the block has.
template <class Visit>
void for_each_member(Warp& warp, Visit visit) {
  const size_t first = index_in_block(warp.id) / kWarpsPerWarpgroup * kWarpsPerWarpgroup;
  for (size_t i = first; i < std::min(first + kWarpsPerWarpgroup, warp.block.warps.size()); ++i)
    visit(warp.block.warps[i]);
}

/// Four bits of metadata say which two of four elements A holds. Those of tf32 count as two halves each.
void read_positions(const Warp& warp, const WarpgroupProduct& product, Factor& a) {
  const uint32_t size = bytes_of(product.a.type);
  const int kept = size == 4 ? 1 : 2;
  for (int row = 0; row < kRowsPerWarp; ++row) {
    for (int k = 0; k < a.depth; ++k) {
      const int group = k / kept;
      const int half = row / kTile;
      const int lane =
          row % kTile * kLanesPerRow + (size == 1 ? group / 8 * 2 + half : product.selector * 2 + group / 4);
      const int nibble = size == 1 ? group % 8 : half * 4 + group % 4;
      const uint64_t index = warp.registers[product.metadata][lane] >> (4 * nibble + k % kept * 2) & 3;
      a.positions.push_back(static_cast<uint8_t>((4 * group + index) * kept / 2));
      a.origins[row] = std::max(a.origins[row], origin_in(warp, product.metadata, lane));
    }
  }
}

void check_issue(Warp& warp, Spot spot) {
  Findings& findings = warp.grid.findings;
  uint32_t members = 0;
  for_each_member(warp, [&](const Warp&) { ++members; });
  if (members != kWarpsPerWarpgroup) {
    findings.report({FindingKind::Barrier, spot}, [&] {
      return formatted("wgmma needs a warpgroup of four warps, and this one has {}", members);
    });
  }
  if (!warp.has_fenced_products)
    findings.report({FindingKind::Race, spot},
                    [] { return "no wgmma.fence comes before this warp's first wgmma"; });
}

void multiply(Warp& warp, Mask lanes) {
  const Instruction* instruction = whole_warp_instruction(warp, lanes);
  if (!instruction) return;
  const WarpgroupProduct& product = warp.grid.program.products[instruction->target];
  const Spot spot = spot_of(warp, 0, *instruction);
  check_issue(warp, spot);

  const int depth = depth_of(product.a.type);
  const bool is_sparse = product.metadata != kNoRow;
  const auto first_row = static_cast<int>(index_in_block(warp.id) % kWarpsPerWarpgroup * kRowsPerWarp);
  Factor a = product.a.descriptor == kNoRow
                 ? read_factor(warp, instruction->in.data(), product.a.type, kRowsPerWarp, depth)
                 : read_described_factor(warp, spot.pc, product.a, first_row, kRowsPerWarp, depth);
  const Factor b =
      read_described_factor(warp, spot.pc, product.b, 0, product.columns, is_sparse ? 2 * depth : depth);
  if (is_sparse) read_positions(warp, product, a);
  if (product.a.negated != product.b.negated) {
    for (Term& term : a.terms) term.value = -term.value;
  }

  report_use(warp, origin_in(warp, product.accumulates, 0), spot.pc, "used as a condition");
  const bool accumulates = from_bits<bool>(warp.registers[product.accumulates][0]);
  const TensorCore core(warp.grid.capability, MatrixInstruction::Wgmma, product.a.type,
                        instruction->mode.type, instruction->mode.finite);
  const Row* accumulators = product.accumulators.data();
  multiply_fragments(warp, core, a, b, accumulates ? accumulators : nullptr, accumulators);
  warp.last_product = spot.pc;
  warp.in_flight.start(warp, *instruction, static_cast<uint32_t>(warp.product_groups.size() + 1));
}

/// A product is one operation of the whole warpgroup, so a wait by one warp covers the reads of all four.
/// CUTLASS relies on that when one thread releases a slot for its warpgroup.
void wait_for_groups(Warp& warp, Mask lanes) {
  const int lane = first_lane(lanes);
  const uint64_t left = warp.input(0, lane);
  if (!warp.in_flight.any() || warp.product_groups.size() <= warp.in_flight.completed() + left) return;
  const size_t count = warp.product_groups.size() - left;
  bool all_committed = true;
  for_each_member(warp, [&](const Warp& member) { all_committed &= member.product_groups.size() >= count; });
  if (!all_committed) return park(warp);

  const Pc own = warp.product_groups[count - 1].last_product;
  View completed;
  for_each_member(warp, [&](const Warp& member) {
    const ProductGroup& group = member.product_groups[count - 1];
    completed.seen.join(Clock::of_lanes(member.id, kAllLanes, group.committed_at, Channel::Product));
    if (own == kNoPc) return;
    if (group.last_product != kNoPc)
      return check_same_instruction(warp, {warp.id, lane, own}, {member.id, 0, group.last_product});
    warp.grid.findings.report({FindingKind::Barrier, Spot{warp.id, lane, own}}, [&] {
      return formatted("all four warps must run this wgmma, and warp {} did not", index_in_block(member.id));
    });
  });
  acquire(warp, lanes, completed);
  warp.in_flight.complete(static_cast<uint32_t>(count));
}

void commit_group(Warp& warp, Mask /*lanes*/) {
  warp.product_groups.push_back({tick(warp.grid), std::exchange(warp.last_product, kNoPc)});
  for_each_member(warp, [](Warp& member) {
    if (!member.is_parked_at(wait_for_groups)) return;
    member.parked = false;
    wait_for_groups(member, member.live);
  });
}

void fence_registers(Warp& warp, Mask /*lanes*/) { warp.has_fenced_products = true; }

void take_types(Decoder& d, WarpgroupProduct& product) {
  Mode& mode = d.instruction.mode;
  mode.type = d.take_type({Type::F16, Type::F32, Type::S32});
  if (mode.type == Type::S32 && d.take("b1")) {
    d.require(d.take("b1") && d.take("and") && d.take("popc"));
    product.a.type = product.b.type = Type::B1;
  } else if (mode.type == Type::S32) {
    mode.finite = d.take("satfinite");
    product.a.type = d.take_type({Type::S8, Type::U8});
    product.b.type = d.take_type({Type::S8, Type::U8});
  } else {
    const Type a = product.a.type = d.take_type({Type::F16, Type::BF16, Type::TF32, Type::E4M3, Type::E5M2});
    product.b.type = bytes_of(a) == 1 ? d.take_type({Type::E4M3, Type::E5M2}) : d.take_type({a});
    d.require(mode.type == Type::F32 || (a != Type::BF16 && a != Type::TF32));
  }
}

int take_columns(Decoder& d, Type type, bool is_sparse) {
  const std::string_view shape = d.take_suffix("m64n");
  const int depth = depth_of(type) * (type == Type::B1 ? 8 : 1) * (is_sparse ? 2 : 1);
  const std::string ending = formatted("k{}", depth);
  d.require(shape.ends_with(ending) && !(is_sparse && type == Type::B1));
  const int columns = parse_number<int>(shape.substr(0, shape.size() - ending.size())).value_or(0);
  const int multiple = is_float(type) || columns <= 32 ? kTile : 2 * kTile;
  d.require(columns > 0 && columns <= kWidest && columns % multiple == 0);
  return columns;
}

bool take_negation(Decoder& d) {
  const int64_t scale = d.immediate(-1, 1);
  if (scale == 0) d.symbols.reject("wgmma scales an operand by 1 or -1");
  return scale < 0;
}

void decode_product(Decoder& d) {
  WarpgroupProduct product;
  const bool is_sparse = d.take("sp");
  take_types(d, product);
  const Type type = product.a.type;
  product.columns = take_columns(d, type, is_sparse);
  const uint32_t registers =
      Fragment::of_sums({kRowsPerWarp, product.columns}).registers(d, d.instruction.mode.type);
  for (const ptx::Operand& item : d.next_list(registers)) product.accumulators.push_back(d.written(item));

  if (d.peek_operand() && d.peek_operand()->kind == ptx::Operand::Kind::List) {
    d.inputs(Type::B32, kWarpgroupOperandRegisters);
  } else {
    product.a.descriptor = d.input(Type::B64);
  }
  product.b.descriptor = d.input(Type::B64);
  if (is_sparse) {
    product.metadata = d.input(Type::B32);
    product.selector = static_cast<int>(d.immediate(0, bytes_of(type) == 1 ? 0 : 1));
  }
  product.accumulates = d.input(Type::Pred);
  if (is_float(type)) {
    product.a.negated = take_negation(d);
    product.b.negated = take_negation(d);
  }
  if (is_half(type)) {
    product.a.transposed = product.a.descriptor != kNoRow && d.immediate(0, 1) != 0;
    product.b.transposed = d.immediate(0, 1) != 0;
  }
  std::vector<WarpgroupProduct>& products = d.symbols.program().products;
  d.instruction.target = static_cast<uint32_t>(products.size());
  products.push_back(std::move(product));
}

void decode_wgmma(Decoder& d) {
  enum Operation { Multiply, Fence, Commit, Wait };
  constexpr Collective kCollectives[] = {multiply, fence_registers, commit_group, wait_for_groups};
  const uint8_t operation = d.take_one({"mma_async", "fence", "commit_group", "wait_group"});
  d.require(d.take("sync") && d.take("aligned"));
  if (const std::string& target = d.symbols.file().target; target != "sm_90a")
    d.symbols.reject(formatted("wgmma needs the target sm_90a, and this is for {}", target));
  if (operation == Multiply) decode_product(d);
  if (operation == Wait) d.add_input(d.symbols.constant(d.immediate(0, INT32_MAX)));
  d.require(d.operands_left() == 0);
  d.collective(kCollectives[operation], true);
}

constexpr Opcode kOpcodes[] = {{"wgmma", decode_wgmma}};

}  // namespace

Opcodes warpgroup_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim

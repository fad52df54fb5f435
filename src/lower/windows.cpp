#include "lower/windows.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "support/integers.h"

namespace surefuse::lower {
namespace {

// Further apart than this, no two lanes share a load, and a CPU's pattern could not hold the distance.
constexpr std::int64_t kLongestPattern = 1 << 20;

// The taps at the ends of such a window need one element of their vector, which then takes one register.
constexpr std::int64_t kWidestNarrowWindow = 3;

constexpr std::int64_t kNever = -1;

using fuse::constant_term;
using Conditions = std::set<Expr>;

/// Conditions that can fail, and are met together, get one form: `16 * v + 3` and `16 * v + 5` are both `v`.
Expr in_lowest_terms(const Expr& condition) {
  const Expr rest = condition - constant_term(condition);
  std::int64_t common = 0;
  for (const graph::Term& term : rest.terms()) common = std::gcd(common, term.coefficient);
  if (common == 0) return kNever;
  return graph::floor_div(rest, common) + floor_quotient(constant_term(condition), common);
}

int lanes_of(const Indexer& indexer, const Guards& conditions) {
  int lanes = 1;
  for (const Expr& condition : conditions) lanes = std::max(lanes, indexer.lanes_of(condition));
  return lanes;
}

/// For each lane, the conditions that can fail there.
std::optional<std::vector<Conditions>> conditions_by_lane(const Indexer& indexer, const Guards& conditions,
                                                          int lanes) {
  std::vector<Conditions> by_lane(lanes);
  for (const Expr& condition : conditions) {
    const std::optional<std::vector<Expr>> each = indexer.in_each_lane(condition, lanes);
    if (!each) return std::nullopt;
    for (int lane = 0; lane < lanes; ++lane) {
      if (indexer.range_of((*each)[lane]).low < 0) by_lane[lane].insert(in_lowest_terms((*each)[lane]));
    }
  }
  return by_lane;
}

Value mask_of(Indexer& indexer, const Conditions& conditions) {
  return indexer.mask({conditions.begin(), conditions.end()});
}

/// An aligned vector's worth of memory, under one mask.
struct Line {
  Expr start;
  Conditions conditions;
  std::int64_t width = 1;

  auto operator<=>(const Line&) const = default;
};

struct Pick {
  int lane = 0;
  std::int64_t place = 0;  // in its line
};

void load_line(Context& context, const WindowLoad& load, const Line& line, const std::vector<Pick>& picks,
               std::vector<Value>& lanes) {
  const auto [first, last] = std::ranges::minmax(picks, {}, &Pick::place);
  int width = load.is_wide ? static_cast<int>(line.width) : 1;
  while (first.place / width != last.place / width) width *= 2;
  const std::int64_t skipped = first.place / width * width;
  const Value offset = context.indexer.offset_value(line.start + skipped);
  const Value vector = context.load(
      load.buffer, {offset, mask_of(context.indexer, line.conditions), width, width}, load.least_depth);
  for (const Pick& pick : picks)
    lanes[pick.lane] = context.builder.lane(vector, static_cast<int>(pick.place - skipped));
}

Value load_aligned_lines(Context& context, const WindowLoad& load, const std::vector<Expr>& offsets) {
  const int count = static_cast<int>(offsets.size());
  const auto conditions = conditions_by_lane(context.indexer, load.conditions, count);
  if (!conditions) return kNone;
  const DType dtype = context.builder.kernel().buffers[load.buffer].dtype;
  const std::int64_t widest = load.fills_vectors ? widest_alignment(dtype) : 1;
  std::map<Line, std::vector<Pick>> lines;
  for (int lane = 0; lane < count; ++lane) {
    if ((*conditions)[lane].contains(kNever)) continue;
    const std::int64_t constant = constant_term(offsets[lane]);
    const std::int64_t width =
        std::min(widest, context.schedule.sizes().multiple_of(offsets[lane] - constant));
    const std::int64_t place = constant - floor_quotient(constant, width) * width;
    lines[{offsets[lane] - place, (*conditions)[lane], width}].push_back({lane, place});
  }
  // Lanes that are far apart share no line with each other, but still may with those of other taps.
  if (std::ssize(lines) == count && !(load.is_wide && lines.begin()->first.width > 1)) return kNone;
  std::vector<Value> lanes(count, context.builder.constant({dtype, 0}));
  for (const auto& [line, picks] : lines) load_line(context, load, line, picks, lanes);
  return context.builder.join(std::move(lanes));
}

/// Where some lanes are never loaded and the others share their conditions, as in interleaved parts: gives
/// those lanes a neighbour's offset, and returns the conditions. A mask for each lane would be far slower.
std::optional<Conditions> skip_idle_lanes(const Indexer& indexer, const Guards& guards,
                                          std::vector<Expr>& offsets) {
  const auto by_lane = conditions_by_lane(indexer, guards, static_cast<int>(offsets.size()));
  if (!by_lane) return std::nullopt;
  const auto is_idle = [](const Conditions& each) { return each.contains(kNever); };
  const auto busy = std::ranges::find_if_not(*by_lane, is_idle);
  const auto agrees = [&](const Conditions& each) { return is_idle(each) || each == *busy; };
  if (std::ranges::none_of(*by_lane, is_idle) || busy == by_lane->end() ||
      !std::ranges::all_of(*by_lane, agrees))
    return std::nullopt;
  for (std::size_t lane = 0; lane < offsets.size(); ++lane) {
    if (is_idle((*by_lane)[lane])) offsets[lane] = offsets[lane > 0 ? lane - 1 : busy - by_lane->begin()];
  }
  return *busy;
}

Value load_pattern(Context& context, const WindowLoad& load, std::vector<Expr> offsets) {
  Indexer& indexer = context.indexer;
  Guards guards;
  for (const Expr& guard : load.conditions) guards.push_back(indexer.with_lanes_expanded(guard));
  const std::optional<Conditions> shared = skip_idle_lanes(indexer, guards, offsets);

  std::vector<Value> operands(2);
  for (const Expr& offset : offsets) {
    const std::int64_t distance = (offset - offsets.front()).constant().value_or(fuse::kUnbounded);
    if (std::abs(distance) > kLongestPattern) return kNone;
    operands.push_back(context.builder.integer(DType::I32, distance));
  }
  operands[0] = indexer.value(offsets.front());
  const Value mask = indexer.mask(load.conditions);
  operands[1] = shared ? mask_of(indexer, *shared) : mask;
  const ir::Type type{context.builder.kernel().buffers[load.buffer].dtype, static_cast<int>(offsets.size())};
  const Value loaded = context.builder.pure({.opcode = ir::Opcode::LoadPattern,
                                             .type = type,
                                             .operands = std::move(operands),
                                             .buffer = load.buffer},
                                            load.least_depth);
  return shared ? context.builder.where(mask, loaded, context.builder.constant({type.dtype, 0})) : loaded;
}

}  // namespace

bool is_in_wide_window(const fuse::Group& group, const fuse::Node& load) {
  const auto is_near = [&](const fuse::Node& other) {
    if (other.kind != load.kind || other.number != load.number) return false;
    return std::abs((other.index - load.index).constant().value_or(kLongestPattern)) <= kWidestNarrowWindow;
  };
  return std::ranges::count_if(group.nodes, is_near) > kWidestNarrowWindow;
}

Value load_window(Context& context, const WindowLoad& load) {
  const Indexer& indexer = context.indexer;
  const Expr offset = indexer.simplified(load.offset);
  const int lanes = indexer.lanes_of(offset);
  const bool is_gpu = context.target.is_gpu();
  if (lanes == 1) return kNone;
  // A CPU loads any run at once, and a GPU an aligned one.
  if (indexer.start_of_run(offset, 1) &&
      (!is_gpu || !load.fills_vectors || indexer.start_of_run(offset, lanes)))
    return kNone;
  const std::optional<std::vector<Expr>> offsets =
      indexer.in_each_lane(is_gpu ? offset : indexer.with_lanes_expanded(offset), lanes);
  if (!offsets) return kNone;
  return is_gpu ? load_aligned_lines(context, load, *offsets) : load_pattern(context, load, *offsets);
}

Value window_mask(Context& context, const Guards& conditions) {
  const int lanes = context.target.is_gpu() ? lanes_of(context.indexer, conditions) : 1;
  const auto by_lane = lanes > 1 ? conditions_by_lane(context.indexer, conditions, lanes) : std::nullopt;
  const int different = by_lane ? static_cast<int>(std::set(by_lane->begin(), by_lane->end()).size()) : lanes;
  if (different == lanes) return context.indexer.mask(conditions);
  if (different == 1) return mask_of(context.indexer, by_lane->front());
  std::vector<Value> masks;
  for (const Conditions& each : *by_lane) {
    const Value mask = mask_of(context.indexer, each);
    masks.push_back(mask == kNone ? context.builder.integer(DType::Bool, 1) : mask);
  }
  return context.builder.join(std::move(masks));
}

}  // namespace surefuse::lower

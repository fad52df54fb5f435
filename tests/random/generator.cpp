// Statements are proposed blindly and kept if the front end takes them, so this needs no typing rules of its
// own.
#include "random/generator.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <random>

#include "graph/binding.h"
#include "support/format.h"
#include "support/layout.h"
#include "text/parse.h"

#include "surefuse/error.h"

namespace surefuse::test {
namespace {

using Words = std::vector<std::string>;

constexpr std::int64_t kMostElements = 1'500'000;
constexpr std::int64_t kLongestScheduled = 5001;
constexpr int kMostRank = 5;

std::vector<std::int64_t> symbols_of(const graph::Program& program, const RunSetup& setup) {
  std::vector<std::int64_t> values;
  values.reserve(program.symbols.size());
  for (const std::string& symbol : program.symbols) values.push_back(setup.dims.at(symbol));
  return values;
}

std::optional<graph::Program> parse_if_valid(const RandomCase& candidate) {
  try {
    graph::Program program = text::parse(candidate.text(), "random.fuse");
    const std::vector<std::int64_t> symbols = symbols_of(program, candidate.setup);
    graph::check_requirements(program, symbols);
    for (const graph::Node& node : program.nodes) {
      if (element_count(graph::concrete_shape(node.shape, symbols)) > kMostElements) return std::nullopt;
    }
    return program;
  } catch (const Error&) {
    return std::nullopt;
  }
}

struct Value {
  std::string name;
  DType dtype = DType::F32;
  Words shape;
  std::vector<std::int64_t> extents;

  int rank() const { return static_cast<int>(shape.size()); }
};

std::string listed(const Words& items) { return "[" + join(items, ", ") + "]"; }

class Generator {
 public:
  explicit Generator(std::uint64_t seed) : random_(seed) { case_.setup.random.seed = seed; }

  RandomCase run() {
    choose_sizes();
    for (int length = 1 + below(chance(15) ? 20 : 8); length > 0 || values_.size() < 2; --length) extend();
    case_.outputs = {values_.back().name};
    for (const Value& value : values_) {
      if (value.name != values_.back().name && chance(value.name[0] == 'x' ? 2 : 20))
        case_.outputs.push_back(value.name);
    }
    choose_layouts();
    // A legal schedule may have each block repeat a whole reduction, which is quadratic.
    const bool is_short = std::all_of(case_.setup.dims.begin(), case_.setup.dims.end(),
                                      [](const auto& entry) { return entry.second <= kLongestScheduled; });
    for (int tries = is_short && chance(30) ? 3 + below(12) : 0; tries > 0; --tries) add_command();
    return std::move(case_);
  }

 private:
  // The standard's distributions differ between libraries. Its engines do not.
  int below(std::size_t count) { return static_cast<int>(random_() % std::max<std::size_t>(count, 1)); }
  bool chance(int percent) { return below(100) < percent; }
  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[below(choices.size())];
  }
  std::string word(const Words& choices) { return pick(choices); }

  std::vector<int> permutation(int count) {
    std::vector<int> order(count);
    std::iota(order.begin(), order.end(), 0);
    for (int i = count - 1; i > 0; --i) std::swap(order[i], order[below(i + 1)]);
    return order;
  }

  /// Fills each `{}` in turn. A braced list is evaluated in order, which arguments are not.
  static std::string fill(std::string pattern, const Words& parts) {
    std::size_t at = 0;
    for (const std::string& part : parts) {
      at = pattern.find("{}", at);
      if (at == std::string::npos) break;
      pattern.replace(at, 2, part);
      at += part.size();
    }
    return pattern;
  }

  void choose_sizes() {
    const int rank = pick<int>({1, 2, 2, 2, 2, 3, 3, 4});
    const int long_axis = chance(45) ? (chance(60) ? rank - 1 : below(rank)) : -1;
    std::vector<std::int64_t> extents(rank, 1);
    std::int64_t room = 60'000;
    if (long_axis >= 0) {
      extents[long_axis] =
          chance(85) ? pick<int>({100, 255, 256, 257, 768, 1000, 1024, 1025, 2053, 3000, 4096, 5001})
                     : pick<int>({16384, 20001, 40960, 70001, 140000, 530001});
      room = std::max<std::int64_t>(300'000 / extents[long_axis], 2);
    }
    Words shape;
    for (int axis = 0; axis < rank; ++axis) {
      if (axis != long_axis) {
        extents[axis] = std::min<std::int64_t>(
            chance(1) ? 0 : pick<int>({1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 24, 32, 33, 64, 67, 128}), room);
        room /= std::max<std::int64_t>(extents[axis], 1);
      }
      const std::string symbol(1, static_cast<char>('A' + axis));
      case_.setup.dims[symbol] = extents[axis];
      shape.push_back(chance(60) ? symbol : std::to_string(extents[axis]));
    }
    add_input(any_dtype(), shape);
  }

  std::string any_dtype() {
    return chance(75) ? word({"f32", "f32", "f32", "bf16", "bf16", "f16", "f64"})
                      : word({"bool", "u8", "i8", "i16", "i32", "i64"});
  }

  /// Returns whether the front end took it.
  bool add(const std::string& statement, const Words& names) {
    RandomCase longer = case_;
    longer.statements.push_back(statement);
    longer.outputs = names;
    const std::optional<graph::Program> program = parse_if_valid(longer);
    if (!program || std::ssize((*program)[program->outputs[0].value].shape) > kMostRank) return false;
    case_ = std::move(longer);
    for (const auto& [name, id] : program->outputs) {
      const graph::Node& node = (*program)[id];
      Value value{name, node.dtype, {}, graph::concrete_shape(node.shape, symbols_of(*program, case_.setup))};
      for (const graph::Expr& extent : node.shape) value.shape.push_back(graph::spell(*program, extent));
      values_.push_back(std::move(value));
    }
    return true;
  }

  std::string fresh(const char* stem) { return formatted("{}{}", stem, names_++); }

  std::string add_input(const std::string& dtype, const Words& shape) {
    const std::string name = fresh("x");
    return add(formatted("input {}: {}{}", name, dtype, listed(shape)), {name}) ? name : "1";
  }

  /// Mostly a recent one, so that programs are deep.
  Value any_value() {
    return values_[values_.size() - 1 -
                   below(chance(70) ? std::min<std::size_t>(values_.size(), 2) : values_.size())];
  }

  /// Something that may broadcast with the value.
  std::string partner(const Value& value) {
    if (chance(15)) return word({"2", "0.5", "-3", "0", "1e-3"});
    if (chance(60)) return values_[below(values_.size())].name;
    Words shape(value.shape.begin() + (chance(60) ? 0 : below(value.rank() + 1)), value.shape.end());
    for (std::string& extent : shape) extent = chance(20) ? "1" : extent;
    return add_input(chance(70) ? std::string(name_of(value.dtype)) : any_dtype(), shape);
  }

  std::string axis_of(const Value& value) {
    return std::to_string(chance(40) ? value.rank() - 1 : below(value.rank()));
  }

  std::string axes_of(const Value& value) {
    Words axes;
    for (int axis = 0; axis < value.rank(); ++axis) {
      if (chance(50)) axes.push_back(std::to_string(axis));
    }
    return listed(axes.empty() || chance(50) ? Words{axis_of(value)} : axes);
  }

  std::string elementwise(const Value& x) {
    switch (below(8)) {
      case 0:
        return fill("{}({})", {word({"neg", "abs", "exp", "tanh", "sigmoid", "relu", "gelu", "floor", "round",
                                     "sin", "erf", "square", "sign", "silu", "log1p"}),
                               x.name});
      case 1: return fill("{}(abs({}) + 1)", {word({"sqrt", "rsqrt", "log"}), x.name});
      case 2: return fill(chance(85) ? "{}({})" : "f32(f8e4m3({}({})))", {any_dtype(), x.name});
      case 3: return fill("where({} > {}, {}, {})", {x.name, partner(x), partner(x), x.name});
      case 4: return fill("{} * {} + {}", {x.name, partner(x), partner(x)});
      case 5: return fill("{}({}, {})", {word({"maximum", "minimum"}), x.name, partner(x)});
      default:
        return fill("{} {} {}", {x.name, word({"+", "+", "-", "*", "*", "/", "//", "%", "<", "==", "&", "^"}),
                                 partner(x)});
    }
  }

  std::string reduction(const Value& x) {
    if (chance(25))
      return fill("{}({}, axes={})",
                  {word({"softmax", "log_softmax", "layer_norm", "rms_norm"}), x.name, axes_of(x)});
    if (chance(15))
      return fill("{}({}, {})", {word({"cumsum", "cumsum", "cumprod", "cummax", "cummin", "logcumsumexp"}),
                                 x.name, axis_of(x)});
    return fill("{}({}, axes={}, keepdims={})", {word({"sum", "sum", "sum", "mean", "max", "min", "prod",
                                                       "any", "all", "argmax", "argmin", "var", "logsumexp"}),
                                                 x.name, axes_of(x), chance(60) ? "true" : "false"});
  }

  std::string reshaped(const Value& x) {
    const int axis = below(x.rank());
    if (x.rank() == 0 || chance(15)) return fill("unsqueeze({}, {})", {x.name, std::to_string(axis)});
    if (chance(40)) return formatted("flatten({}, {}, {})", x.name, axis, axis + 1);
    if (chance(30)) return fill("reshape({}, {})", {x.name, listed(values_[below(values_.size())].shape)});
    Words shape = x.shape;
    const std::string factor = word({"2", "3", "4", "8"});
    shape[axis] = formatted("({}) // {}", shape[axis], factor);
    shape.insert(shape.begin() + axis + below(2), factor);
    return fill("reshape({}, {})", {x.name, listed(shape)});
  }

  std::string view(const Value& x) {
    Words items;
    switch (below(9)) {
      case 0:
      case 1: return formatted("permute({}, [{}])", x.name, join(permutation(x.rank()), ", "));
      case 2:
        for (int axis = 0; axis < x.rank(); ++axis)
          items.push_back(chance(55)
                              ? ":"
                              : word({"1:", ":-1", "::2", "1::3", "::-1", "0", "-1", ":4", "8:", "None, :"}));
        return x.name + listed(items);
      case 3:
        for (int axis = 0; axis < x.rank(); ++axis)
          items.push_back(chance(50) ? "[0, 0]" : word({"[1, 0]", "[0, 3]", "[8, 8]", "[-1, 2]"}));
        return fill("pad({}, {}, {})", {x.name, listed(items), word({"0", "1"})});
      case 4:
        return fill("{}([{}, {}], axis={})",
                    {word({"cat", "cat", "stack"}), x.name, chance(50) ? x.name : partner(x), axis_of(x)});
      case 5: return fill("expand({}, {})", {x.name, listed(values_[below(values_.size())].shape)});
      case 6: return fill(chance(50) ? "flip({}, {})" : "tril({})", {x.name, axes_of(x)});
      default: return reshaped(x);
    }
  }

  std::string indexed(const Value& x) {
    const int axis = below(x.rank());
    if (x.rank() == 0 || x.extents[axis] == 0 || chance(25))
      return fill("{} + rand({}, 7)", {x.name, listed(x.shape)});
    if (chance(25)) return fill("{} + iota({})", {x.name, x.shape.back()});
    if (chance(50))
      return fill("index_select({}, {}, {})",
                  {x.name, std::to_string(axis), add_input("i64", {word({"1", "5", "16"})})});
    Words shape = x.shape;
    if (chance(60)) shape[axis] = word({"1", "3"});
    return fill("gather({}, {}, {})", {x.name, std::to_string(axis), add_input("i64", shape)});
  }

  std::string scattered(const Value& x) {
    const int axis = below(x.rank());
    if (x.rank() == 0 || x.extents[axis] == 0) return x.name;
    const std::string reduce = word({"none", "none", "sum", "sum", "sum", "prod", "max", "min"});
    // The value is either what is scattered, or where it goes.
    const bool is_source = chance(50);
    Words other = x.shape;
    other[axis] = word({"1", "3", "9", "40", "300", "5000"});
    const Words& of_source = is_source ? x.shape : other;
    Words of_index = of_source;
    for (int each = 0; each < x.rank(); ++each)
      of_index[each] = each != axis && chance(60) ? "1" : of_index[each];
    const std::string dtype(name_of(x.dtype));
    const std::string partner =
        chance(70) ? add_input(dtype, other) : fill("ones({}, {})", {listed(other), dtype});
    const std::string index = add_input("i64", of_index);
    return fill("scatter({}, {}, expand({}, {}), {}, {})",
                {is_source ? partner : x.name, std::to_string(axis), chance(30) ? index + " // 64" : index,
                 listed(of_source), is_source ? x.name : partner, reduce});
  }

  std::string sorted(const Value& x) {
    const std::string axis = axis_of(x);
    const std::string is_descending = word({"true", "false"});
    if (chance(50)) return fill("sort({}, {}, {})", {x.name, axis, is_descending});
    return fill("topk({}, {}, {}, {})", {x.name, word({"1", "2", "8", "50", "1000"}), axis, is_descending});
  }

  std::string product(const Value& x) {
    const std::string dtype = word({"bf16", "bf16", "f16", "f32"});
    std::string left = fill("{}({})", {dtype, x.name});
    if (x.rank() == 0) return left;
    const std::string other = word({"1", "8", "19", "40", "136"});
    if (x.rank() >= 2 && chance(25)) {
      Words shape = x.shape;
      shape.end()[-2] = other;
      return fill("attention({}, {}, {}, {})",
                  {left, add_input(dtype, shape), add_input(dtype, shape),
                   word({"None", "causal=true", "iota(" + other + ") % 3 != 1"})});
    }
    if (x.rank() == 2 && chance(20)) return fill("permute({}, [1, 0]) @ {}", {left, left});
    if (chance(50)) return fill("{} @ {}", {left, add_input(dtype, {x.shape.back(), other})});
    return fill("{} @ permute({}({}), [1, 0])",
                {left, dtype, add_input(chance(70) ? dtype : "i8", {other, x.shape.back()})});
  }

  void extend() {
    const Value x = any_value();
    const RandomCase before = case_;
    const std::size_t count = values_.size();
    const int kind = below(110);
    Words names{fresh("t")};
    std::string formula;
    if (kind < 7) {
      const std::string function = word({"var_mean", "max_with_index", "welford"});
      while (std::ssize(names) < (function == "welford" ? 3 : 2)) names.push_back(fresh("t"));
      formula = fill("{}({}, axes={}, keepdims={})", {function, x.name, axes_of(x), word({"true", "false"})});
    } else if (kind < 13) {
      formula = product(x);
    } else if (kind >= 106) {
      names.push_back(fresh("t"));
      formula = sorted(x);
    } else if (kind >= 100) {
      formula = scattered(x);
    } else {
      formula = kind < 44 ? elementwise(x) : kind < 69 ? reduction(x) : kind < 93 ? view(x) : indexed(x);
    }
    if (add(join(names, ", ") + " = " + formula, names)) return;
    case_ = before;
    values_.resize(count);
  }

  Placement layout(const Value& value, bool is_input) {
    Placement placement{std::vector<std::int64_t>(value.rank()), chance(30) ? 1 + below(7) : 0};
    std::vector<int> order = permutation(value.rank());
    if (chance(50)) std::sort(order.rbegin(), order.rend());
    std::int64_t stride = chance(10) ? 2 : 1;
    for (const int axis : order) {
      placement.strides[axis] = is_input && chance(7) ? 0 : chance(5) ? -stride : stride;
      stride *= std::max<std::int64_t>(value.extents[axis], 1) + (chance(15) ? pick<int>({1, 8}) : 0);
    }
    return placement;
  }

  void choose_layouts() {
    const bool varies = chance(40);
    for (const Value& value : values_) {
      if (varies && value.name[0] == 'x' && chance(60))
        case_.setup.input_layouts[value.name] = layout(value, true);
      if (std::count(case_.outputs.begin(), case_.outputs.end(), value.name) == 0) continue;
      if (varies && chance(40)) case_.setup.output_layouts[value.name] = layout(value, false);
      const Value& first = values_.front();
      const bool fits =
          value.name != first.name && value.extents == first.extents && value.dtype == first.dtype;
      if (!varies && fits && case_.setup.in_place.empty() && chance(30))
        case_.setup.in_place[value.name] = first.name;
    }
  }

  std::string command() {
    const Value x = chance(50) ? values_.back() : values_[below(values_.size())];
    const std::string loop = std::to_string(below(x.rank() + 2));
    switch (below(12)) {
      case 0:
      case 1:
      case 2:
        return fill("{}.split({}, {})", {x.name, loop, word({"2", "3", "4", "8", "16", "32", "64", "100"})});
      case 3: return fill("{}.merge({})", {x.name, loop});
      case 4: return formatted("{}.reorder([{}])", x.name, join(permutation(x.rank() + below(2)), ", "));
      case 5:
      case 6:
        return fill("{}.parallelize({}, {})",
                    {x.name, loop, word({"block", "block", "thread", "thread", "cluster"})});
      case 7:
        return fill("{}.split(-1, {}); {}.parallelize(-1, {})",
                    {x.name, word({"2", "4", "5", "8"}), x.name, word({"vectorize", "unroll"})});
      case 8: return fill("{} = {}.rfactor([{}])", {fresh("p"), x.name, loop});
      case 9: return fill("{}.cache({})", {x.name, word({"registers", "shared"})});
      default:
        return fill("{}.compute_at({}, {}, {})",
                    {values_[below(values_.size())].name, x.name, word({"-1", "-1", "0", "1", "2"}),
                     word({"strict", "best_effort", "best_effort", "most_inlined"})});
    }
  }

  void add_command() {
    case_.schedule.push_back(command());
    try {
      if (!is_valid(case_)) case_.schedule.pop_back();
    } catch (const InternalError&) {
      // It stays, so that running the case shows the fault.
      return;
    }
  }

  std::mt19937_64 random_;
  RandomCase case_;
  std::vector<Value> values_;
  int names_ = 0;
};

}  // namespace

std::string RandomCase::text() const {
  std::string file = "#";
  for (const auto& [symbol, extent] : setup.dims) file += formatted(" {}={}", symbol, extent);
  for (const auto* layouts : {&setup.input_layouts, &setup.output_layouts}) {
    for (const auto& [name, placement] : *layouts) {
      file += formatted("\n# {} {} has strides [{}], and starts {} elements past an aligned address",
                        layouts == &setup.input_layouts ? "input" : "output", name,
                        join(placement.strides, ", "), placement.misalignment);
    }
  }
  for (const auto& [output, input] : setup.in_place) file += formatted("\n# {} overwrites {}", output, input);
  file += formatted("\n{}\noutput {}\n", join(statements, "\n"), join(outputs, ", "));
  return schedule.empty() ? file : file + formatted("schedule {{\n  {}\n}}\n", join(schedule, "\n  "));
}

RunSetup RandomCase::run_setup() const {
  const graph::Program program = text::parse(text());
  const auto lacks = [](const std::vector<graph::NamedValue>& tensors, const std::string& name) {
    return std::none_of(tensors.begin(), tensors.end(),
                        [&](const auto& tensor) { return tensor.name == name; });
  };
  RunSetup known = setup;
  std::erase_if(known.dims, [&](const auto& entry) {
    return std::count(program.symbols.begin(), program.symbols.end(), entry.first) == 0;
  });
  std::erase_if(known.input_layouts, [&](const auto& entry) { return lacks(program.inputs, entry.first); });
  std::erase_if(known.output_layouts, [&](const auto& entry) { return lacks(program.outputs, entry.first); });
  std::erase_if(known.in_place, [&](const auto& entry) {
    return lacks(program.outputs, entry.first) || lacks(program.inputs, entry.second);
  });
  return known;
}

bool is_valid(const RandomCase& candidate) {
  const std::optional<graph::Program> program = parse_if_valid(candidate);
  if (!program || candidate.schedule.empty()) return program.has_value();
  try {
    const fuse::Call call = runtime::default_call(*program, symbols_of(*program, candidate.setup));
    for (const char* target : {"cpu", "sm_90"})
      lower::lower_program(*program, call, plan::find_target(target), {});
    return true;
  } catch (const Error&) {
    return false;
  }
}

RandomCase random_case(std::uint64_t seed) { return Generator(seed).run(); }

}  // namespace surefuse::test

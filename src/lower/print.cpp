// Kernel IR as text.

#include "lower/kernel.h"
#include "lower/statement_names.h"
#include "support/format.h"

namespace surefuse::ir {
namespace {

std::string spell(Type type) {
  return type.lanes == 1 ? std::string(name_of(type.dtype))
                         : formatted("{}x{}", name_of(type.dtype), type.lanes);
}

class Printer {
 public:
  explicit Printer(const Kernel& kernel) : kernel_(kernel) {}

  std::string run() {
    const auto parameter = [&](const Parameter& each) {
      return each.buffer == kNone ? formatted("{}: {}", each.name, name_of(each.dtype))
                                  : formatted("{}: {}*", buffer(each.buffer), name_of(each.dtype));
    };
    text_ = formatted("kernel {}({}) threads={} cluster={}\n", kernel_.name,
                      join(kernel_.parameters, ", ", parameter), kernel_.threads, kernel_.cluster);
    for (int number = 0; number < std::ssize(kernel_.buffers); ++number) {
      const Buffer& each = kernel_.buffers[number];
      if (each.space != Space::Shared) continue;
      text_ += formatted("  shared {}: {}[{}] at {}\n", buffer(number), name_of(each.dtype), each.count,
                         each.byte_offset);
    }
    print(kernel_.body, 1);
    return std::move(text_);
  }

 private:
  std::string buffer(int number) const { return formatted("@{}.{}", kernel_.buffers[number].name, number); }

  /// Constants and parameters stand for themselves.
  std::string operand(Value value) const {
    if (value == kNone) return "_";
    const Instruction& source = kernel_[value];
    if (source.opcode == Opcode::Parameter)
      return kernel_.parameters[static_cast<std::size_t>(source.number) * kernel_.instances].name;
    if (source.opcode != Opcode::Constant) return formatted("%{}", value);
    return graph::is_float(source.type.dtype) ? formatted("{:#}", source.literal.real())
                                              : formatted("{}", source.literal.integer());
  }

  /// The operation with its attributes, and whether it has a result.
  std::pair<std::string, bool> head(const Instruction& it) const {
    const auto on_buffer = [&](std::string_view name) { return formatted("{} {}", name, buffer(it.buffer)); };
    switch (it.opcode) {
      case Opcode::Constant:
      case Opcode::Parameter: break;
      case Opcode::BlockIndex: return {"block_index", true};
      case Opcode::ThreadIndex: return {"thread_index", true};
      case Opcode::LaneIndex: return {"lane_index", true};
      case Opcode::Apply: return {std::string(name_of(it.op)), true};
      case Opcode::Quotient: return {"quotient", true};
      case Opcode::ImmediateOffset: return {"immediate_offset", true};
      case Opcode::PhiloxWords: return {"philox_words", true};
      case Opcode::Call: return {formatted("call {}", it.helper), true};
      case Opcode::Splat: return {"splat", true};
      case Opcode::Half: return {formatted("half {}", it.number), true};
      case Opcode::Lane: return {formatted("lane {}", it.number), true};
      case Opcode::Join: return {"join", true};
      case Opcode::Interleave: return {formatted("interleave {}", it.number), true};
      case Opcode::LoadPattern: return {on_buffer("load_pattern"), true};
      case Opcode::Load: return {formatted("{} align={}", on_buffer("load"), it.alignment), true};
      case Opcode::Store:
        if (it.op != graph::Op::Copy) return {on_buffer(formatted("atomic {}", name_of(it.op))), false};
        return {formatted("{} align={}", on_buffer(it.streams ? "stream" : "store"), it.alignment), false};
      case Opcode::Copy:
        return {formatted("{} from {} {}", on_buffer("copy"), buffer(it.number), spell(it.type)), false};
      case Opcode::Prefetch: return {on_buffer("prefetch"), false};
      case Opcode::Declare: {
        const Buffer& registers = kernel_.buffers[it.buffer];
        return {formatted("{}: {}[{}]", on_buffer("registers"), spell({registers.dtype, registers.lanes}),
                          registers.count),
                false};
      }
      case Opcode::Read: return {on_buffer("read"), true};
      case Opcode::Write: return {on_buffer("write"), false};
      case Opcode::Transpose: return {on_buffer("transpose"), false};
      case Opcode::Shuffle: return {"shuffle", true};
      case Opcode::LoadRemote: return {on_buffer("load_remote"), true};
      case Opcode::InitMbarrier:
        return {formatted("{} bytes={}", on_buffer("init_mbarrier"), it.number), false};
      case Opcode::StoreAsync:
        return {formatted("{} mbarrier={}", on_buffer("store_async"), buffer(it.number)), false};
      case Opcode::AwaitMbarrier: return {on_buffer("await_mbarrier"), false};
      case Opcode::Barrier: return {it.scope == Scope::Block ? "barrier block" : "barrier cluster", false};
      case Opcode::Signal: return {std::string(name_of(static_cast<Signal>(it.number))), false};
      case Opcode::Fault: return {formatted("fault {}", it.number), false};
      case Opcode::Address: return {on_buffer("address"), true};
      case Opcode::Map: return {formatted("map {}", it.number), true};
      case Opcode::Tile: {
        const auto op = static_cast<TileOp>(it.number);
        return {std::string(name_of(op)), has_result(op)};
      }
      case Opcode::For: return {it.unroll == kUnrollAll ? "unrolled for" : "for", true};
      case Opcode::If: return {it.is_select ? "selecting if" : "if", false};
    }
    return {};
  }

  void print(const Block& block, std::size_t depth) {
    const std::string indent(2 * depth, ' ');
    for (const Value value : block) {
      const Instruction& instruction = kernel_[value];
      const auto [operation, has_value] = head(instruction);
      if (operation.empty()) continue;
      text_ += indent;
      if (has_value) text_ += formatted("%{}: {} = ", value, spell(instruction.type));
      text_ += operation;
      if (!instruction.operands.empty())
        text_ +=
            formatted(" ({})", join(instruction.operands, ", ", [&](Value each) { return operand(each); }));
      text_ += instruction.name.empty() ? "\n" : formatted("  # {}\n", instruction.name);
      print(instruction.body, depth + 1);
      if (!instruction.otherwise.empty()) text_ += indent + "else\n";
      print(instruction.otherwise, depth + 1);
    }
  }

  const Kernel& kernel_;
  std::string text_;
};

}  // namespace

std::string to_string(const Kernel& kernel) { return Printer(kernel).run(); }

}  // namespace surefuse::ir

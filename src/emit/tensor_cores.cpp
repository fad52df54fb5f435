#include "emit/tensor_cores.h"

#include "support/format.h"

namespace surefuse::emit {
namespace {

constexpr std::string_view kMma = "Mma";
constexpr int kOperandsInLine = 4;
constexpr int kNumbersInLine = 16;

std::string mma(std::string_view type, int depth) {
  return formatted(
      "struct {0} {{\n"
      "  static SF_INLINE void step(Vec<f32, 2>* d, const u32* a, u32 b0, u32 b1) {{\n"
      "    asm(\"mma.sync.aligned.m16n8k{2}.row.col.f32.{1}.{1}.f32 \"\n"
      "        \"{{%0, %1, %2, %3}}, {{%4, %5, %6, %7}}, {{%8, %9}}, {{%0, %1, %2, %3}};\"\n"
      "        : SF_PAIR(0), SF_PAIR(1) : \"r\"(a[0]), \"r\"(a[1]), \"r\"(a[2]), \"r\"(a[3]), \"r\"(b0), "
      "\"r\"(b1));\n"
      "  }}\n"
      "}};",
      kMma, type, depth);
}

/// Its left operand is a descriptor, or else four registers.
std::string wgmma(const std::string& name, std::string_view type, int depth, int columns, bool from_registers,
                  const std::string& transposes) {
  const int count = columns / 2;
  std::string numbers;
  for (int i = 0; i < count; ++i)
    numbers += formatted("{}%{}", i == 0 ? "" : i % kNumbersInLine == 0 ? ",\"\n        \"" : ", ", i);
  std::string pairs;
  for (int i = 0; i < count / 2; ++i)
    pairs += formatted("{}SF_PAIR({})", i == 0 ? "" : i % kOperandsInLine == 0 ? ",\n          " : ", ", i);
  const std::string left =
      from_registers ? formatted("{{%{}, %{}, %{}, %{}}}", count + 2, count + 3, count + 4, count + 5)
                     : formatted("%{}", count + 2);
  return formatted(
      "struct {0} {{\n"
      "  static SF_INLINE void step(Vec<f32, 2>* d, {10} a, u64 b, i32 accumulates) {{\n"
      "    asm volatile(\n"
      "        \"{{ .reg .pred p; setp.ne.b32 p, %{8}, 0; "
      "wgmma.mma_async.sync.aligned.m64n{3}k{2}.f32.{1}.{1} {{\"\n"
      "        \"{4}}}, {6}, %{7}, p, 1, 1{9}; }}\"\n"
      "        : {5}\n"
      "        : \"l\"(b), \"r\"(accumulates), {11} : \"memory\");\n"
      "  }}\n"
      "}};",
      name, type, depth, columns, numbers, pairs, left, count, count + 1, transposes,
      from_registers ? "const u32*" : "u64",
      from_registers ? R"("r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]))" : R"("l"(a))");
}

}  // namespace

Multiplication spell_multiplication(const ir::Kernel& kernel, const ir::Instruction& multiply) {
  if (kernel.multiplier == plan::Multiplier::Fma) return {"multiply_with_fma"};
  const bool from_registers = multiply.number == static_cast<int>(ir::TileOp::MultiplyRegisters);
  const ir::Buffer& left = kernel.buffers[kernel[multiply.operands[from_registers ? 1 : 4]].buffer];
  const ir::Buffer& right = kernel.buffers[kernel[multiply.operands[from_registers ? 2 : 5]].buffer];
  const std::string_view type = kernel.rounds_to_tf32 ? "tf32" : name_of(left.dtype);
  const int depth = plan::kStepBytes / size_of(left.dtype);
  if (kernel.multiplier == plan::Multiplier::Mma)
    return {"multiply_with_mma", std::string(kMma), mma(type, depth)};

  const plan::TileLayout a = left.tiles.value_or(plan::TileLayout());
  const plan::TileLayout b = right.tiles.value_or(plan::TileLayout());
  if (from_registers) {
    const std::string name = formatted("WgmmaFromRegisters{}", b.depth);
    return {"multiply_registers", name, wgmma(name, type, depth, b.depth, true, ", 1")};
  }
  const std::string name = formatted("Wgmma{}", b.rows);
  const std::string transposes =
      kernel.rounds_to_tf32 ? "" : formatted(", {:d}, {:d}", !a.depth_is_inner, !b.depth_is_inner);
  return {"multiply_with_wgmma", name, wgmma(name, type, depth, b.rows, false, transposes)};
}

}  // namespace surefuse::emit

#include "emit/tensor_cores.h"

#include "support/format.h"

namespace surefuse::emit {
namespace {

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
      kTensorCore, type, depth);
}

std::string wgmma(std::string_view type, int depth, int columns, const std::string& transposes) {
  const int registers = columns / 2;
  std::string numbers;
  for (int i = 0; i < registers; ++i)
    numbers += formatted("{}%{}", i == 0 ? "" : i % kNumbersInLine == 0 ? ",\"\n        \"" : ", ", i);
  std::string pairs;
  for (int i = 0; i < registers / 2; ++i)
    pairs += formatted("{}SF_PAIR({})", i == 0 ? "" : i % kOperandsInLine == 0 ? ",\n          " : ", ", i);
  return formatted(
      "struct {0} {{\n"
      "  static SF_INLINE void step(Vec<f32, 2>* d, u64 a, u64 b, i32 accumulates) {{\n"
      "    asm volatile(\n"
      "        \"{{ .reg .pred p; setp.ne.b32 p, %{8}, 0; "
      "wgmma.mma_async.sync.aligned.m64n{3}k{2}.f32.{1}.{1} {{\"\n"
      "        \"{4}}}, %{6}, %{7}, p, 1, 1{9}; }}\"\n"
      "        : {5}\n"
      "        : \"l\"(a), \"l\"(b), \"r\"(accumulates) : \"memory\");\n"
      "  }}\n"
      "}};",
      kTensorCore, type, depth, columns, numbers, pairs, registers, registers + 1, registers + 2, transposes);
}

}  // namespace

Multiplication spell_multiplication(const ir::Kernel& kernel, const ir::Instruction& multiply) {
  if (kernel.multiplier == plan::Multiplier::Fma) return {"multiply_with_fma"};
  const ir::Buffer& left = kernel.buffers[kernel[multiply.operands[4]].buffer];
  const ir::Buffer& right = kernel.buffers[kernel[multiply.operands[5]].buffer];
  const std::string_view type = kernel.rounds_to_tf32 ? "tf32" : name_of(left.dtype);
  const int depth = plan::kStepBytes / size_of(left.dtype);
  if (kernel.multiplier == plan::Multiplier::Mma) return {"multiply_with_mma", mma(type, depth)};

  const plan::TileLayout a = left.tiles.value_or(plan::TileLayout());
  const plan::TileLayout b = right.tiles.value_or(plan::TileLayout());
  const std::string transposes =
      kernel.rounds_to_tf32 ? "" : formatted(", {:d}, {:d}", !a.depth_is_inner, !b.depth_is_inner);
  return {"multiply_with_wgmma", wgmma(type, depth, b.rows, transposes)};
}

}  // namespace surefuse::emit

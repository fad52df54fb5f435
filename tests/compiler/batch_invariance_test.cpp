// A row's bits do not depend on how many rows there are, on its place among them, or on alignment.
#include <gmock/gmock.h>

#include "schedule/size_class.h"
#include "support/format.h"
#include "support/layout.h"
#include "testing/devices.h"
#include "testing/lowering.h"
#include "testing/run_program.h"

namespace surefuse::test {
namespace {

using Bytes = std::vector<std::byte>;

constexpr std::int64_t kMostElements = 4096 * 131072;

// The results are f32, so that no rounding to 16 bits hides a difference.
std::string along_rows(const char* dtype, const char* formula) {
  return formatted("input h: {}[M, N]\nx = f32(h)\ny = {}\noutput y", dtype, formula);
}

class BatchInvariance : public OnEachDevice {
 protected:
  /// Runs the program on `rows` rows, all but the last the same other row, and returns the last row's
  /// results.
  Bytes last_row(runtime::Executable& executable, const reference::HostTensor& two_rows, std::int64_t rows,
                 int misalignment) {
    const auto row_bytes = static_cast<std::int64_t>(two_rows.bytes.size() / 2);
    const backend::Memory memory(device(), rows * row_bytes + 16);
    std::byte* x = memory.data() + misalignment * size_of(two_rows.dtype);
    device().upload(x, two_rows.bytes.data(), row_bytes);
    for (std::int64_t filled = 1; filled < rows; filled *= 2)
      device().copy(x + filled * row_bytes, x, std::min(filled, rows - filled) * row_bytes, nullptr);
    device().upload(x + (rows - 1) * row_bytes, two_rows.bytes.data() + row_bytes, row_bytes);

    reference::Extents shape = two_rows.shape;
    shape[0] = rows;
    const TensorType type = runtime::output_types(executable.program(), shape).front();
    Bytes result(element_count(type.shape) / rows * size_of(type.dtype));
    const backend::Memory y(device(), rows * result.size());
    executable.run({Buffer(static_cast<void*>(x), two_rows.dtype, shape)},
                   {Buffer(static_cast<void*>(y.data()), type.dtype, type.shape)});
    device().download(result.data(), y.data() + (rows - 1) * result.size(), result.size());
    return result;
  }

  void expect_invariant(const std::string& text, const reference::Extents& shape) {
    runtime::Executable executable(text::parse(text), shared_device(), {});
    const reference::HostTensor two_rows = reference::random_inputs(executable.program(), shape).front();
    const Bytes alone = last_row(executable, two_rows, 1, 0);

    // Past a small kernel's size, rows are shared out in another way.
    const std::int64_t many = schedule::kSmallKernel / (two_rows.size() / 2) + 1;
    using Counts = std::vector<std::int64_t>;
    for (const std::int64_t rows : in_full() ? Counts{1, 2, 33, many, 4096} : Counts{2, many}) {
      if (rows * two_rows.size() / 2 > kMostElements) continue;
      for (const int misalignment :
           in_full() ? std::vector{0, 1} : std::vector{static_cast<int>(rows == 2)}) {
        EXPECT_TRUE(last_row(executable, two_rows, rows, misalignment) == alone)
            << text << "\nat " << join(shape, ", ") << " with " << rows << " rows, misaligned by "
            << misalignment;
      }
    }
  }

  /// The lengths have every kind of order: part of a warp, chunks, a ragged row, a cluster, and two kernels.
  void expect_invariant_rows(const char* formula, std::int64_t quick_length) {
    for (const std::int64_t length : {7, 197, 4096, 50257, 131072, 530001}) {
      if (length == quick_length || in_full())
        expect_invariant(along_rows(length == 197 ? "f32" : "bf16", formula), {2, length});
    }
  }

  static bool in_full() { return runs_in_full() && GetParam() != "sim"; }
};
SUREFUSE_ON_EACH_DEVICE(BatchInvariance);

TEST_P(BatchInvariance, HoldsForSoftmax) { expect_invariant_rows("softmax(x)", 50257); }
TEST_P(BatchInvariance, HoldsForLayerNorm) { expect_invariant_rows("layer_norm(x)", 4096); }
TEST_P(BatchInvariance, HoldsForRmsNorm) { expect_invariant_rows("rms_norm(x)", 7); }
TEST_P(BatchInvariance, HoldsForSum) { expect_invariant_rows("sum(x, axes=1)", 530001); }
TEST_P(BatchInvariance, HoldsForVariance) { expect_invariant_rows("var(x, axes=1)", 197); }
TEST_P(BatchInvariance, HoldsForLogSumExp) { expect_invariant_rows("logsumexp(x, axes=1)", 131072); }

TEST_P(BatchInvariance, HoldsForAQuotient) {
  expect_invariant("input x: f32[M]\ny = x / 0.73 + 1\noutput y", {2});
  expect_invariant(along_rows("f32", "x / (x[:, 0, None] + 3) + 1"), {2, 33});
}

TEST_P(BatchInvariance, HoldsWhereAViewMovesTheBatch) {
  expect_invariant_rows("sum(transpose(x), axes=0)", 4096);
  expect_invariant_rows("var(transpose(x), axes=0)", 197);
  expect_invariant_rows("sum(stack([x, x * x, x * 0.3, exp(x), x * 7]), axes=0)", 7);
}

TEST_P(BatchInvariance, HoldsWhereAViewMovesTheBatchOfAResult) {
  expect_invariant("input x: f32[M, N, K]\ny = sum(transpose(max(x, 2)), 0)\noutput y", {2, 3000, 3});
  expect_invariant("input x: f32[M, N, K]\ny = sum(transpose(var(x, 2)), 0)\noutput y", {2, 3000, 3});
  expect_invariant_rows("sum(transpose(index_select(x, 1, fmod(iota(3000), 7))), 0)", 4096);
}

TEST_P(BatchInvariance, HoldsWhereABroadcastOrAProductMovesTheBatch) {
  const char* inputs = "input x: f32[M, N]\nwaves = sin(f32(iota(3000)))[:, None]\n";
  for (const char* terms : {"waves * x[:, 0]", "tanh((waves * f32(iota(8))) @ transpose(x[:, :8]))"})
    expect_invariant(formatted("{}y = sum({}, 0)\noutput y", inputs, terms), {2, 2048});
}

TEST_P(BatchInvariance, HoldsDownAMiddleAxisAndInAScan) {
  expect_invariant("input x: f32[M, N, K]\ny = sum(x, axes=1)\noutput y", {2, 3000, 12});
  for (const std::int64_t length : {100, 9000, 33000})
    expect_invariant(along_rows("f32", "cumsum(x, 1)"), {2, length});
}

}  // namespace
}  // namespace surefuse::test

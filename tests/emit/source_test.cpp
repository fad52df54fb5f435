// The generated text: its names, its size, and the compilers that take it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>
#include <utility>

#include "emit/emit.h"
#include "emit/helpers.h"
#include "emit/kernel_builder.h"
#include "emit/names.h"
#include "support/files.h"
#include "support/process.h"
#include "testing/devices.h"
#include "testing/run_kernel.h"

namespace surefuse::test {
namespace {

using graph::Op;
using ir::Value;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

/// Every word of every device helper, and what compilers reserve.
std::set<std::string> awkward_names() {
  std::set<std::string> names{"int",  "threadIdx", "blockIdx",  "linux",     "NULL",       "EOF",
                              "M_PI", "NAN",       "errno",     "assert",    "__LINE__",   "_",
                              "7up",  "a b",       "x\n#error", "*/",        "",           "\xC3\xA9",
                              "t",    "t1",        "block",     "run_block", "test_kernel"};
  for (const emit::EmbeddedFile& file : emit::device_files()) {
    std::string word;
    for (const char c : file.text) {
      if (emit::is_word_character(c)) {
        word += c;
      } else if (!word.empty() && word[0] > '9') {
        names.insert(std::exchange(word, ""));
      } else {
        word.clear();
      }
    }
  }
  return names;
}

/// Masked accesses of each width, conversions, comparisons and elementary functions.
void add_a_little_of_everything(KernelBuilder& b, int lanes) {
  const Value zero = b.integer(0);
  const Value mask = b.less(b.lane_index(lanes), b.splat(b.scalar("count", DType::I32), lanes));
  for (const DType dtype : {DType::U8, DType::I16, DType::F16, DType::BF16, DType::F32, DType::F64}) {
    Value x = b.load(b.input("x", dtype), lanes, {zero, mask});
    if (graph::is_narrow_float(dtype)) x = b.apply(Op::Cast, DType::F32, {x});
    const DType wide = b.type_of(x).dtype;
    if (graph::is_float(dtype)) x = b.apply(Op::Floor, wide, {b.apply(Op::Exp, wide, {x})});
    x = b.apply(Op::Cast, dtype, {b.apply(Op::Maximum, wide, {x, b.times(x, x)})});
    b.store(b.output("y", dtype), x, {zero, mask});
  }
}

using Names = OnEachDevice;
SUREFUSE_ON_EACH_DEVICE(Names);

TEST_P(Names, AnyTextMayNameAValueOrStandInAComment) {
  KernelBuilder b;
  b.kernel.comments = {"a backslash \\", "two\nlines", "a trigraph ?\?/"};
  const int total = b.output("float", DType::I32);
  const Value one = b.scalar("exp", DType::I32);
  Value sum = one;
  const std::set<std::string> names = awkward_names();
  for (const std::string& name : names) sum = b.named(name, b.apply(Op::Xor, DType::I32, {sum, one}));
  b.store(total, sum, {b.block_index()});
  add_a_little_of_everything(b, 4);

  std::vector<std::int32_t> result(1);
  std::vector<std::vector<double>> memory(12, std::vector<double>(4));
  std::vector<KernelArgument> arguments{out(result), by_value(1), by_value(3)};
  for (std::vector<double>& tensor : memory) arguments.push_back(in_out(tensor));
  run_kernel(device(), b.kernel, 1, arguments);
  EXPECT_EQ(result[0], (names.size() + 1) % 2);
}

TEST(Source, KeepsNamesAndHoldsOnlyTheHelpersThatItCalls) {
  KernelBuilder b;
  const Value zero = b.integer(0);
  const Value scores = b.load(b.input("scores", DType::F32), 4, {zero}, 4);
  b.apply(Op::Sin, DType::F32, {scores});
  const Value weights = b.named("weights", b.apply(Op::Exp, DType::F32, {scores}));
  b.store(b.output("y", DType::F32), weights, {zero}, 4);
  for (const char* target : {"cpu", "sm_90", "gfx942"}) {
    EXPECT_THAT(emit::source(b.kernel, plan::find_target(target)),
                AllOf(HasSubstr("  const Vec<f32, 4> weights = exp(scores_1);\n"),
                      HasSubstr("exp_series(V x, f32)"), Not(HasSubstr("exp_series(V x, f64)")),
                      Not(HasSubstr("sin_series")), Not(HasSubstr("#include"))));
  }
}

void expect_compiles(const char* target, const std::vector<std::vector<std::string>>& commands) {
  KernelBuilder b;
  add_a_little_of_everything(b, 16);
  const TemporaryFolder folder;
  const std::string path =
      folder / (std::string("kernel") += emit::file_extension(plan::find_target(target)));
  write_file(path, emit::source(b.kernel, plan::find_target(target)));
  for (std::vector<std::string> command : commands) {
    command.insert(command.end(), {"-std=c++17", path, "-o", folder / "kernel.o"});
    const ProcessResult result = run_process(command);
    EXPECT_EQ(result.status, 0) << command[1];
    EXPECT_EQ(result.output, "") << command[1];
  }
}

TEST(Source, StandsAloneForNvcc) {
  if (!find_program("nvcc")) GTEST_SKIP() << "there is no nvcc";
  expect_compiles("sm_90", {{"nvcc", "-arch=sm_90", "-cubin"}});
}

TEST(Source, CompilesForOtherProcessors) {
  if (!find_program("clang++")) GTEST_SKIP() << "there is no clang++";
  std::vector<std::vector<std::string>> commands{{"clang++", "--target=aarch64-linux-gnu", "-c"}};
#ifdef __x86_64__
  for (const char* compiler : {"c++", "clang++"}) {
    for (const char* level : {"-march=x86-64", "-march=x86-64-v4"})
      commands.push_back({compiler, level, "-O1", "-c"});
  }
#endif
  expect_compiles("cpu", commands);
}

}  // namespace
}  // namespace surefuse::test

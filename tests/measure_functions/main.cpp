// Measures the functions of one f32 over all their inputs, and prints the worst errors as a table.
//
//   measure_functions [--every N] [DEVICE...] [FUNCTION...]
//
// A kernel compares each result with its own f64 function, and names the worst of each run of 4,096 inputs.
// Those are then judged against the C library. Exits with 1 if an error is out of bounds, or if portable
// results differ between the devices.
#include <bit>
#include <cstdio>

#include "emit/function_errors.h"
#include "emit/kernel_builder.h"
#include "support/error.h"
#include "testing/run_kernel.h"

namespace surefuse::test {
namespace {

using graph::Literal;
using graph::Op;
using ir::Value;

constexpr int kRun = 4096;
constexpr int kRuns = 1 << 20;
constexpr int kRunsInBlock = 128;
constexpr int kColumns = std::size(kAccuracies);

struct Options {
  int every = 1;
  std::vector<std::shared_ptr<backend::Device>> devices;
  std::vector<UnaryFunction> functions;
};

/// Each lane takes one run.
class SweepKernel {
 public:
  SweepKernel(Op op, int every, const plan::Target& target) : lanes_(target.is_gpu() ? 1 : 16) {
    b_.kernel.one_nan = true;
    inputs_ = b_.output("inputs", DType::I32);
    results_ = b_.output("results", DType::F32);
    digests_ = b_.output("digests", DType::I32);
    // Huge angles are slow, so neighbouring blocks take inputs that lie far apart.
    const Value block =
        apply(Op::And, {b_.times(b_.block_index(), b_.integer(1237)), b_.integer(kRuns / kRunsInBlock - 1)});
    const auto sweep_vector = [&](Value vector) {
      sweep(op, every,
            b_.plus(b_.times(block, b_.integer(kRunsInBlock)), b_.times(vector, b_.integer(lanes_))));
    };
    if (target.is_gpu()) {
      b_.kernel.threads = kRunsInBlock;
      sweep_vector(b_.thread_index());
    } else {
      b_.loop(b_.integer(kRunsInBlock / lanes_), 1, sweep_vector);
    }
  }

  const ir::Kernel& kernel() const { return b_.kernel; }

 private:
  struct Worst {
    int error;
    int input;
    int result;
  };

  Value all(Literal literal) { return b_.splat(b_.constant(literal), lanes_); }
  Value whole(int value) { return all(Literal::of_integer(DType::I32, value)); }
  Value wide(double value) { return all(Literal::of_real(DType::F64, value)); }
  Value apply(Op op, const std::vector<Value>& operands) {
    return b_.apply(op, graph::is_comparison(op) ? DType::Bool : b_.type_of(operands.back()).dtype, operands);
  }
  int variable(Value first) {
    const int buffer = b_.registers("state", b_.type_of(first));
    b_.write(buffer, first, b_.integer(0));
    return buffer;
  }
  Value get(int buffer) { return b_.read(buffer, b_.integer(0)); }

  /// Ranks results as `function_error` does.
  Value error_of(Value result, Value exact, plan::Accuracy accuracy) {
    const auto limited = [&](Value x) { return apply(Op::Minimum, {apply(Op::Abs, {x}), wide(0x1p128)}); };
    const auto sign = [&](Value x) { return apply(Op::CopySign, {wide(1), x}); };
    const auto is_nan = [&](Value x) { return apply(Op::NotEqual, {x, x}); };
    const Value got = b_.apply(Op::Cast, DType::F64, {result});
    Value unit = apply(Op::Maximum, {limited(exact), wide(0x1p-126)});
    if (accuracy != plan::Accuracy::Coarse) {
      const Value exponent = all({DType::I64, 0x7ff0000000000000});
      unit = b_.apply(Op::Bitcast, DType::F64,
                      {apply(Op::And, {b_.apply(Op::Bitcast, DType::I64, {unit}), exponent})});
    }
    const Value error =
        apply(Op::Div, {apply(Op::Abs, {apply(Op::Sub, {limited(got), limited(exact)})}), unit});
    const Value is_wrong = apply(Op::Or, {apply(Op::Xor, {is_nan(got), is_nan(exact)}),
                                          apply(Op::NotEqual, {sign(got), sign(exact)})});
    return apply(Op::Where, {is_wrong, wide(HUGE_VAL), apply(Op::Where, {is_nan(exact), wide(0), error})});
  }

  void sweep(Op op, int every, Value first_run) {
    const Value run = lanes_ == 1 ? first_run : b_.plus(b_.splat(first_run, lanes_), b_.lane_index(lanes_));
    const Value first = b_.times(run, whole(kRun));
    const int digest = variable(whole(0));
    std::vector<Worst> worst(kColumns);
    for (Worst& column : worst) column = {variable(wide(-1)), variable(first), variable(all({DType::F32}))};

    b_.loop(b_.integer((kRun - 1) / every + 1), 1, [&](Value step) {
      const Value bits = b_.plus(first, b_.splat(b_.times(step, b_.integer(every)), lanes_));
      const Value x = b_.apply(Op::Bitcast, DType::F32, {bits});
      const Value exact = apply(op, {b_.apply(Op::Cast, DType::F64, {x})});
      for (int column = 0; column < kColumns; ++column) {
        const Value result = b_.apply(op, DType::F32, {x}, kAccuracies[column]);
        const Value error = error_of(result, exact, kAccuracies[column]);
        const Value is_worse = b_.less(get(worst[column].error), error);
        for (const auto& [buffer, value] : {std::pair{worst[column].error, error},
                                            {worst[column].input, bits},
                                            {worst[column].result, result}}) {
          b_.write(buffer, apply(Op::Where, {is_worse, value, get(buffer)}), b_.integer(0));
        }
        if (kAccuracies[column] != plan::Accuracy::Portable) continue;
        const Value result_bits = b_.apply(Op::Bitcast, DType::I32, {result});
        b_.write(digest, b_.plus(b_.times(get(digest), whole(0x2545f491)), result_bits), b_.integer(0));
      }
    });
    for (int column = 0; column < kColumns; ++column) {
      const Value place = b_.plus(first_run, b_.integer(column * kRuns));
      b_.store(inputs_, get(worst[column].input), {place});
      b_.store(results_, get(worst[column].result), {place});
    }
    b_.store(digests_, get(digest), {first_run});
  }

  KernelBuilder b_;
  int lanes_;
  int inputs_ = 0;
  int results_ = 0;
  int digests_ = 0;
};

struct Findings {
  std::vector<std::pair<double, std::uint32_t>> worst;  // error and input, by device and then accuracy
  std::int64_t portable_differences = 0;                // in runs
};

Findings measure(const UnaryFunction& function, const Options& options) {
  Findings findings;
  std::vector<std::uint32_t> first_digests;
  for (const auto& device : options.devices) {
    std::vector<std::uint32_t> inputs(kColumns * kRuns);
    std::vector<float> results(kColumns * kRuns);
    std::vector<std::uint32_t> digests(kRuns);
    run_kernel(*device, SweepKernel(function.op, options.every, device->target()).kernel(),
               kRuns / kRunsInBlock, {out(inputs), out(results), out(digests)});
    for (int column = 0; column < kColumns; ++column) {
      std::pair<double, std::uint32_t>& worst = findings.worst.emplace_back();
      for (int i = column * kRuns; i < (column + 1) * kRuns; ++i) {
        const double exact = function.for_f32(std::bit_cast<float>(inputs[i]));
        worst = std::max(worst, {function_error(results[i], exact, kAccuracies[column]), inputs[i]});
      }
    }
    if (first_digests.empty()) first_digests = digests;
    for (int run = 0; run < kRuns; ++run) findings.portable_differences += digests[run] != first_digests[run];
  }
  return findings;
}

Options parse_options(const std::vector<std::string>& words) {
  Options options;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const auto* function = std::find_if(std::begin(kUnaryFunctions), std::end(kUnaryFunctions),
                                        [&](const auto& known) { return name_of(known.op) == words[i]; });
    if (function != std::end(kUnaryFunctions)) {
      options.functions.push_back(*function);
    } else if (words[i] == "--every") {
      const long every = ++i < words.size() ? std::strtol(words[i].c_str(), nullptr, 10) : 0;
      if (every < 1 || every > kRun) fail("--every takes a number from 1 to {}", kRun);
      options.every = every;
    } else {
      options.devices.push_back(backend::open_device(words[i]));
    }
  }
  if (options.devices.empty()) options.devices.push_back(backend::open_device("cpu"));
  if (options.functions.empty())
    options.functions.assign(std::begin(kUnaryFunctions), std::end(kUnaryFunctions));
  return options;
}

void print(const std::string& text) {
  std::fputs(text.c_str(), stdout);
  std::fflush(stdout);
}

bool report(const Options& options) {
  std::string heading = "| Function |";
  for (const auto& device : options.devices) {
    print(formatted("{}: {}\n", device->name(), device->description()));
    heading += formatted(" {0} portable (ulp) | {0} full (ulp) | {0} coarse (2^-16) |", device->name());
  }
  print(formatted("\n{} Runs whose portable bits differ |\n", heading));
  bool passed = true;
  for (const UnaryFunction& function : options.functions) {
    const Findings findings = measure(function, options);
    print(formatted("| {} |", name_of(function.op)));
    for (std::size_t column = 0; column < findings.worst.size(); ++column) {
      const auto [error, bits] = findings.worst[column];
      const bool within = error <= error_bound(kAccuracies[column % kColumns]);
      print(formatted(" {:.2f}{} |", error,
                      within ? "" : formatted(" at {:a}: TOO LARGE", std::bit_cast<float>(bits))));
      passed = passed && within;
    }
    print(formatted(" {} |\n", findings.portable_differences));
    passed = passed && findings.portable_differences == 0;
  }
  return passed;
}

}  // namespace
}  // namespace surefuse::test

int main(int argc, char** argv) {
  try {
    return surefuse::test::report(surefuse::test::parse_options({argv + 1, argv + argc})) ? 0 : 1;
  } catch (const surefuse::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}

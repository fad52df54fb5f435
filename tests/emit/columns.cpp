#include "emit/columns.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "emit/kernel_builder.h"
#include "support/integers.h"

namespace surefuse::test {

using graph::Literal;

Literal Column::operator[](std::size_t index) const {
  Literal value{dtype_};
  std::memcpy(&value.bits, &bytes_[index * size_of(dtype_)], size_of(dtype_));
  return value;
}

void Column::set(std::size_t index, Literal value) {
  std::memcpy(&bytes_[index * size_of(dtype_)], &value.bits, size_of(dtype_));
}

Column cycle(const std::vector<Literal>& values, std::size_t size, std::size_t run) {
  Column column(values[0].dtype, round_up(size, kColumnGranule));
  for (std::size_t i = 0; i < column.size(); ++i) column.set(i, values[i / run % values.size()]);
  return column;
}

std::vector<Literal> edge_values(DType dtype) {
  if (dtype == DType::Bool) return {{dtype, 0}, {dtype, 1}};
  const int width = 8 * size_of(dtype);
  const std::uint64_t sign = std::uint64_t{1} << (width - 1);
  std::vector<Literal> values{{dtype, 0}, {dtype, 1}, {dtype, sign - 1}, {dtype, sign}, {dtype, sign + 1}};
  if (graph::is_integer(dtype)) {
    for (const std::int64_t value :
         {-1LL, 2LL, -2LL, 3LL, -7LL, width - 1LL, width + 0LL, 100LL, 0x1000001LL, -0x123456789abcdefLL}) {
      values.push_back(Literal::of_integer(dtype, value));
    }
    return values;
  }
  const double greatest =
      dtype == DType::F64 ? std::numeric_limits<double>::max() : std::numeric_limits<float>::max();
  for (const double value :
       {0.1, 0.5, 1.0, 1.5, 2.5, 3.0, 8388607.5, 0x1p31, 0x1p63, 0x1p-126, greatest, HUGE_VAL}) {
    values.push_back(Literal::of_real(dtype, value));
    values.push_back(Literal::of_real(dtype, -value));
  }
  return values;
}

std::vector<Column> apply_all(backend::Device& device, int lanes, const std::vector<Column>& inputs,
                              const std::vector<Application>& applications, bool one_nan) {
  KernelBuilder b;
  b.kernel.one_nan = one_nan;
  const bool is_gpu = device.target().is_gpu();
  const int per_block = is_gpu ? kColumnGranule : lanes;
  b.kernel.threads = per_block / lanes;
  ir::Value offset = b.times(b.block_index(), b.integer(per_block));
  if (is_gpu) offset = b.plus(offset, b.times(b.thread_index(), b.integer(lanes)));

  std::vector<KernelArgument> arguments;
  for (const Column& column : inputs) {
    b.input("x", column.dtype());
    arguments.push_back(in(column.bytes()));
  }
  std::vector<Column> results;
  results.reserve(applications.size());
  for (const Application& application : applications) {
    std::vector<ir::Value> operands;
    for (const int input : application.inputs) {
      const bool is_splat = (application.splats >> operands.size() & 1) != 0;
      operands.push_back(is_splat ? b.splat(b.load(input, 1, {offset}), lanes)
                                  : b.load(input, lanes, {offset}, lanes));
      if (application.widened) operands.back() = b.apply(graph::Op::Cast, DType::F32, {operands.back()});
    }
    ir::Value result = b.apply(application.op, application.widened ? DType::F32 : application.result,
                               operands, application.accuracy);
    if (application.widened) result = b.apply(graph::Op::Cast, application.result, {result});
    b.store(b.output("y", application.result), result, {offset}, lanes);
    arguments.push_back(out(results.emplace_back(application.result, inputs[0].size()).bytes()));
  }
  run_kernel(device, b.kernel, inputs[0].size() / per_block, arguments);
  return results;
}

bool same_value(Literal a, Literal b) {
  return a == b ||
         (a.dtype == b.dtype && graph::is_float(a.dtype) && std::isnan(a.real()) && std::isnan(b.real()));
}

}  // namespace surefuse::test

// A contraction is evaluated without its products, and must give what they would give.
#include "reference/contraction.h"

#include <gtest/gtest.h>

#include <cmath>

#include "graph/binding.h"
#include "reference/random_inputs.h"
#include "support/format.h"
#include "text/parse.h"

namespace surefuse::reference {
namespace {

int count_contractions(const graph::Program& program) {
  const auto found = find_contractions(program, {}, graph::live_nodes(program));
  return static_cast<int>(
      std::count_if(found.begin(), found.end(), [](const auto& each) { return each.has_value(); }));
}

/// The same program with its products as outputs too, so that they are stored.
graph::Program with_products_stored(graph::Program program) {
  for (const auto& contraction : find_contractions(program, {}, graph::live_nodes(program))) {
    if (contraction) program.outputs.push_back({"products", contraction->product});
  }
  return program;
}

void expect_same_cells(const char* a, const char* b, const char* expression) {
  SCOPED_TRACE(formatted("{} of {} and {}", expression, a, b));
  const graph::Program program =
      text::parse(formatted("input a: {}\ninput b: {}\ny = {}\noutput y", a, b, expression));
  const graph::Program stored = with_products_stored(program);
  ASSERT_GT(count_contractions(program), 0);
  ASSERT_EQ(count_contractions(stored), 0);
  std::vector<HostTensor> inputs = random_inputs(program, {});
  if (graph::is_float(inputs[0].dtype)) {
    inputs[0].set(0, graph::Literal::of_real(inputs[0].dtype, HUGE_VAL));
    inputs[1].set(1, graph::Literal::of_real(inputs[1].dtype, inputs[1].shape.size() == 2 ? NAN : 0));
  }
  for (const bool fma : {false, true}) {
    plan::MathOptions math;
    math.fma = fma;
    const std::vector<Latitude> latitude = find_latitude(program, math, {});
    const Cells expected = evaluate_cells(stored, {}, inputs, latitude, Wanted::Bounds)[0];
    const Cells got = evaluate_cells(program, {}, inputs, latitude, Wanted::Bounds)[0];
    const Cells ideal = evaluate_cells(program, {}, inputs, latitude, Wanted::Ideal)[0];
    const auto key = [&](const Cell& cell) {
      return got.coding().is_nan(cell.ideal) ? got.coding().nan() : cell.ideal;
    };
    const auto fields = [&](const Cell& cell) {
      return std::tuple(key(cell), cell.low, cell.high, cell.ends_only, cell.nan);
    };
    ASSERT_EQ(got.shape(), expected.shape());
    for (std::int64_t i = 0; i < expected.size(); ++i) {
      ASSERT_EQ(fields(got.at(i)), fields(expected.at(i))) << i;
      ASSERT_EQ(key(ideal.at(i)), key(expected.at(i))) << i;
    }
  }
}

TEST(Contractions, GiveTheValuesAndBoundsOfTheirStoredProducts) {
  expect_same_cells("f32[5, 70]", "f32[70, 6]", "sum(a[..., None] * b, axes=1)");
  expect_same_cells("f64[5, 70]", "f64[70, 6]", "a @ b");
  expect_same_cells("bf16[2, 1, 5, 9]", "bf16[3, 9, 4]", "sum(f32(a)[..., None] * f32(b)[:, None], axes=3)");
  expect_same_cells("i8[5, 9]", "i8[9, 4]", "a @ b");
  expect_same_cells("i32[5, 9]", "i32[9, 4]", "a @ b");
  expect_same_cells("f64[6, 6]", "f64[6, 6]", "exp(a @ a) @ b");
  expect_same_cells("f16[4, 1, 5]", "f16[1, 3, 5]", "sum(a * b, axes=2, keepdims=true)");
  expect_same_cells("f32[4, 1, 5, 2]", "f32[3, 5, 1]", "sum(a * b, axes=[0, 2])");
}

TEST(Contractions, AreWhatAMatrixProductMeans) {
  const graph::Program program = text::parse(R"(
input a: f32[2, 1, 5, 9]
input b: f32[3, 9, 4]
input v: f32[9]
product = a @ b
spelled = sum(a[..., None] * b[:, None], axes=3)
of_vector = v @ b
spelled_of_vector = sum(v[:, None] * b, axes=1)
rough = matmul(a, b, tf32=true)
output product, spelled, of_vector, spelled_of_vector, rough)");
  const std::vector<Cells> cells =
      evaluate_cells(program, {}, random_inputs(program, {}), find_latitude(program, {}, {}), Wanted::Bounds);
  const auto fields = [](const Cell& cell) { return std::tuple(cell.ideal, cell.low, cell.high); };
  for (const int first : {0, 2}) {
    ASSERT_EQ(cells[first].shape(), cells[first + 1].shape());
    for (std::int64_t i = 0; i < cells[first].size(); ++i)
      ASSERT_EQ(fields(cells[first].at(i)), fields(cells[first + 1].at(i))) << i;
  }
  EXPECT_GT(cells[4].at(0).width(), 100 * cells[0].at(0).width());
}

TEST(Contractions, LeaveAloneProductsThatAreNoMoreThanTheirOperands) {
  EXPECT_EQ(count_contractions(text::parse("input a: f32[9, 8]\ninput b: f32[8]\ny = a @ b\noutput y")), 0);
  EXPECT_EQ(count_contractions(text::parse("input a: f32[9, 0]\ninput b: f32[0, 8]\ny = a @ b\noutput y")),
            0);
}

}  // namespace
}  // namespace surefuse::reference

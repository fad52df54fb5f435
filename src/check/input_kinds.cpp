#include "check/input_kinds.h"

#include <algorithm>
#include <cmath>

#include "support/error.h"
#include "support/hash.h"
#include "support/suggest.h"

namespace surefuse::check {
namespace {

using graph::Literal;
using reference::HostTensor;

constexpr std::string_view kNames[] = {"small", "wide", "negative", "offset", "negative-offset", "constant"};

// Small enough that a norm's epsilon counts.
constexpr double kTiny = 0x1p-12;

std::int64_t row_length(const HostTensor& tensor) { return tensor.shape.empty() ? 1 : tensor.shape.back(); }

class FloatSource {
 public:
  /// A vector beside other inputs is mostly a weight, and a tiny weight would hide every mistake.
  FloatSource(const HostTensor& tensor, std::uint64_t stream, bool is_first)
      : dtype_(tensor.dtype),
        length_(row_length(tensor)),
        stream_(stream),
        has_tiny_rows_(is_first || tensor.shape.size() > 1) {}

  double at(InputKind kind, std::int64_t position) const {
    const double uniform = uniform_at(stream_, position);
    switch (kind) {
      case InputKind::Small: return uniform - 0.5;
      case InputKind::Wide: return wide(2 * uniform - 1, position / length_);
      case InputKind::Negative: return -8 + 7.875 * uniform;
      case InputKind::Offset: return offset(uniform);
      case InputKind::NegativeOffset: return -offset(uniform);
      case InputKind::Constant: break;
    }
    return constant(position / length_);
  }

 private:
  /// Magnitudes from 1/8 to 32, with each power of two as likely.
  double wide(double signed_uniform, std::int64_t row) const {
    const double value = std::copysign(std::exp2(8 * std::fabs(signed_uniform) - 3), signed_uniform);
    return row % 4 == 1 ? value * kTiny : value;
  }

  /// `exp` overflows there, and the square of an f16 does not. A power of two keeps a long sum unbiased.
  double offset(double uniform) const {
    const double centre = graph::is_narrow_float(dtype_) ? 128 : 1024;
    return centre + (uniform - 0.5) * std::max(1.0, 4 * centre * epsilon_of(dtype_));
  }

  /// With so few bits, the sum of a row is exact in any order.
  double constant(std::int64_t row) const {
    const double signed_uniform = 2 * uniform_at(stream_, row) - 1;
    const double value = std::copysign((3 + std::floor(5 * std::fabs(signed_uniform))) / 2, signed_uniform);
    if (!has_tiny_rows_ || row % 4 > 1) return value;
    return row % 4 == 0 ? value * 2 * kTiny : 0;
  }

  DType dtype_;
  std::int64_t length_;
  std::uint64_t stream_;
  bool has_tiny_rows_;
};

void fill_floats(HostTensor& tensor, InputKind kind, std::uint64_t stream, bool is_first) {
  const FloatSource source(tensor, stream, is_first);
  for (std::int64_t i = 0, size = tensor.size(); i < size; ++i)
    tensor.set(i, Literal::of_real(tensor.dtype, source.at(kind, i)));
}

/// Random integers are wide already. Those with no negative one among them may be indices.
void vary_integers(HostTensor& tensor, InputKind kind) {
  const std::int64_t size = tensor.size();
  bool is_signed = false;
  for (std::int64_t i = 0; i < size && !is_signed; ++i) is_signed = tensor.at(i).integer() < 0;
  for (std::int64_t i = 0; i < size && is_signed; ++i) {
    const std::int64_t value = tensor.at(i).integer();
    if (kind == InputKind::Negative && value >= 0) tensor.set(i, Literal::of_integer(tensor.dtype, ~value));
    if (kind == InputKind::Constant) tensor.set(i, tensor.at(i - i % row_length(tensor)));
  }
}

}  // namespace

std::string_view name_of(InputKind kind) { return kNames[static_cast<std::size_t>(kind)]; }

InputKind parse_input_kind(const std::string& name) {
  for (const InputKind kind : kInputKinds) {
    if (name_of(kind) == name) return kind;
  }
  const std::vector<std::string> names(std::begin(kNames), std::end(kNames));
  fail("'{}' is no kind of input{}\nThe kinds are {}.", name, suggestion(name, names), join(names, ", "));
}

Tensors inputs_of_kind(const Spec& spec, InputKind kind) {
  Tensors inputs;
  bool is_first = true;
  for (const Operand& input : spec.inputs) {
    HostTensor& tensor = inputs.emplace_back(input.values);
    if (kind == InputKind::Small || input.is_scalar || !input.is_random) continue;
    const std::uint64_t stream = stable_hash(formatted("{} {} {}", input.name, name_of(kind), spec.seed));
    if (graph::is_float(tensor.dtype)) fill_floats(tensor, kind, stream, std::exchange(is_first, false));
    if (graph::is_integer(tensor.dtype)) vary_integers(tensor, kind);
  }
  return inputs;
}

HostTensor random_tensor(DType dtype, reference::Extents shape, std::uint64_t seed) {
  HostTensor tensor = HostTensor::zeros(dtype, std::move(shape));
  const std::uint64_t stream = stable_hash(formatted("{}", seed));
  const double scale = dtype == DType::Bool ? 2 : 2.0 * kRandomInputs.integer_limit;
  for (std::int64_t i = 0, size = tensor.size(); i < size; ++i) {
    const double value = uniform_at(stream, i) - 0.5;
    tensor.set(i, graph::is_float(dtype) ? Literal::of_real(dtype, value)
                                         : Literal::of_integer(dtype, std::llround(value * scale)));
  }
  return tensor;
}

double epsilon_of(DType dtype) { return Literal{dtype, Literal::of_real(dtype, 1).bits + 1}.real() - 1; }

double uniform_at(std::uint64_t stream, std::uint64_t position) {
  return static_cast<double>(reference::random_word(stream, position) >> 11) * 0x1p-53;
}

}  // namespace surefuse::check

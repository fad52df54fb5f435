#include "operands.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <random>

#include "sim/lanes.h"

namespace surefuse::conformance {
namespace {

using sim::low_bits;
using Values = std::vector<std::uint64_t>;
using Random = std::mt19937_64;  // the standard fixes its numbers, but not those of its distributions

Values integer_edges(int bits) {
  const std::uint64_t sign = std::uint64_t{1} << (bits - 1);
  Values edges{0,  1,  2,   7,   8,   15,  16,     31,     32,     33,
               63, 64, 127, 128, 255, 256, 0x7fff, 0x8000, 0xffff, 0x1000001};
  edges.insert(edges.end(), {0x7fffffff, 0x80000000, sign - 1, sign, sign + 1, ~0ULL, ~1ULL, ~128ULL});
  return edges;
}

Values float_edges(sim::FloatFormat format) {
  const std::uint64_t normal = format.smallest_normal();
  const std::uint64_t infinity = format.largest() + 1;
  const std::uint64_t one = format.bias() * normal;
  Values edges{0, 1, normal - 1, normal, one - 1, one, one + 1, format.largest(), infinity, infinity + 1};
  edges.push_back(infinity + normal / 2 + 5);  // a quiet NaN with a payload, after the signalling one
  for (const double value : {0.5, 1.5, 2.5, 65520.0, 0x1p31, 0x1p63})
    edges.push_back(sim::encode_float(format, value));
  for (const std::uint64_t magnitude : Values(edges)) edges.push_back(magnitude | format.sign());
  return edges;
}

/// A random number of its low bits are zero, so that ties are common.
std::uint64_t random_integer(int bits, Random& random) {
  const std::uint64_t value = random();
  const std::uint64_t shift = random() % bits;
  switch (random() % 5) {
    case 0: return value % 70;
    case 1: return value << shift;
    case 2: return value & low_bits(shift);
    case 3: return value | ~low_bits(shift);
    default: return value;
  }
}

/// A finite number whose exponent is within `spread` of `center`, as far as the format goes.
std::uint64_t random_near(sim::FloatFormat format, int center, int spread, Random& random) {
  const int field = format.bias() + center - spread + static_cast<int>(random() % (2 * spread + 1));
  const std::uint64_t sign = random() & format.sign();
  const std::uint64_t fraction = random() % 4 == 0 ? random_integer(format.fraction_bits, random) : random();
  return sign | std::clamp(field, 0, 2 * format.bias()) * format.smallest_normal() |
         fraction % format.smallest_normal();
}

std::uint64_t random_factor(sim::FloatFormat format, const Values& edges, int mix, Random& random) {
  const int bias = format.bias();
  const bool has_f32_range = bias >= sim::kF32.bias();
  const std::uint64_t zero = random() & format.sign();
  switch (mix) {
    case 0: return random_near(format, 0, 1, random);
    case 1: return random_near(format, -2, std::min(bias / 2, 12), random);
    case 2:
      return random_near(format, has_f32_range ? -bias / 2 - 6 : -bias + 2, has_f32_range ? 6 : 3, random);
    case 3: return random_near(format, has_f32_range ? bias / 2 - 1 : 6, 2, random);
    case 4: return random() % 6 == 0 ? edges[random() % edges.size()] : zero;
    case 5:
      return random() % 8 == 0 ? random_near(format, bias / 3, 3, random)
                               : random_near(format, -bias, 1, random);
    case 6: return random() % 3 == 0 ? random_near(format, -bias / 2, bias / 2 + 1, random) : zero;
    default:
      return random() % 64 == 0 ? edges[random() % edges.size()] : random_near(format, 0, bias / 2, random);
  }
}

std::uint64_t random_addend(sim::FloatFormat format, const Values& edges, int /*mix*/, Random& random) {
  switch (random() % 8) {
    case 0: return edges[random() % edges.size()];
    case 1: return random_near(format, -format.bias(), 3, random);
    case 2: return random_near(format, format.bias(), 2, random);
    case 3: return random_near(format, -10, 30, random);
    case 4:
    case 5: return random_near(format, 1, 3, random);
    default: return random() & format.sign();
  }
}

const std::vector<std::uint8_t>& mixes_of(const std::string& name, std::size_t bytes,
                                          decltype(&random_factor) choose) {
  static std::map<std::tuple<std::string, std::size_t, bool>, std::vector<std::uint8_t>> known;
  std::vector<std::uint8_t>& data = known[{name, bytes, choose == random_factor}];
  if (!data.empty()) return data;
  const OperandType type(name == "b1" ? "b8" : name);
  const Values edges = type.format ? float_edges(*type.format) : integer_edges(type.element_bits);
  const std::size_t size = type.element_bits / 8;
  Random random(bytes);
  data.resize(kMixes * bytes);
  for (std::size_t offset = 0; offset < data.size(); offset += size) {
    const std::uint64_t bits = type.format
                                   ? choose(*type.format, edges, static_cast<int>(offset / bytes), random)
                               : random() % 4 == 0 ? edges[random() % edges.size()]
                                                   : random();
    std::memcpy(&data[offset], &bits, size);
  }
  return data;
}

std::uint64_t random_float(sim::FloatFormat format, std::uint64_t previous, Random& random) {
  const std::uint64_t sign = random() & format.sign();
  const std::uint64_t fraction = random_integer(format.fraction_bits, random) % format.smallest_normal();
  const auto near = [&](int center, int spread) {
    const int field = center - spread + static_cast<int>(random() % (2 * spread + 1));
    return sign | std::clamp(field, 0, 2 * format.bias()) * format.smallest_normal() | fraction;
  };
  switch (random() % 8) {
    case 0: return random();
    case 1: return (previous ^ sign) + random() % 5 - 2;  // sums cancel
    case 2: return near(1, 2);
    case 3: return near(format.bias() - 137, 14);  // where f32 ends
    case 4: return near(format.bias(), 70);
    case 5: return near(format.bias(), 26);
    default: return near(format.bias() + 1, 3);
  }
}

std::uint64_t random_in_range(const OperandType& type, Random& random) {
  if (type.range == "small") return random() % 70;
  if (type.range == "whole") return sim::encode_float(*type.format, static_cast<double>(random() % 9) - 4);
  const double unit = static_cast<double>(static_cast<std::int64_t>(random())) * 0x1p-63;
  return sim::encode_float(*type.format, type.range == "angle" ? unit * 6.28 : unit, sim::Rounding::Zero);
}

void add_column(const OperandType& type, Values& columns, Random& random) {
  const std::size_t position = columns.size() / kCases;
  const Values edges = type.format ? float_edges(*type.format) : integer_edges(type.element_bits);
  for (std::size_t i = 0; i < kCases; ++i) {
    const std::uint64_t previous = position == 0 ? 0 : columns[columns.size() - kCases];
    const auto choose = [&](int element) {
      if (!type.range.empty()) return random_in_range(type, random);
      if (i < edges.size() * edges.size() && element == 0 && position < 2)
        return edges[position == 0 ? i % edges.size() : i / edges.size()];
      if (i < edges.size() * edges.size() || random() % 16 == 0) return edges[random() % edges.size()];
      return type.format ? random_float(*type.format, type.element(previous, element), random)
                         : random_integer(type.element_bits, random);
    };
    std::uint64_t bits = 0;
    for (int element = 0; element < type.elements; ++element)
      bits |= (choose(element) & low_bits(type.element_bits)) << element * type.element_bits;
    columns.push_back(bits);
  }
}

}  // namespace

OperandType::OperandType(const std::string& text) {
  static const std::map<std::string, sim::FloatFormat> formats{
      {"e4m3", sim::kE4M3}, {"e5m2", sim::kE5M2}, {"f16", sim::kF16}, {"bf16", sim::kBF16},
      {"tf32", sim::kF32},  {"f32", sim::kF32},   {"f64", sim::kF64}};
  const std::string name = text.substr(0, text.find_first_of("x:"));
  if (text[name.size()] == 'x') elements = text[name.size() + 1] - '0';
  if (const std::size_t colon = text.find(':'); colon != std::string::npos) range = text.substr(colon + 1);
  if (formats.contains(name)) {
    format = formats.at(name);
    element_bits = 1 + format->exponent_bits + format->fraction_bits;
  } else if (name != "pred") {
    element_bits = std::stoi(name.substr(1));
  }
}

int OperandType::register_bits() const {
  return element_bits == 1 ? 1 : std::max(elements * element_bits, 16);
}

std::uint64_t OperandType::element(std::uint64_t bits, int index) const {
  return bits >> index * element_bits & low_bits(element_bits);
}

const std::vector<std::uint8_t>& factors_for(const std::string& type, std::size_t bytes) {
  return mixes_of(type, bytes, random_factor);
}

const std::vector<std::uint8_t>& addends_for(const std::string& type, std::size_t bytes) {
  return mixes_of(type, bytes, random_addend);
}

const Values& operands_for(const std::vector<std::string>& types) {
  static std::map<std::vector<std::string>, Values> known;
  Values& columns = known[types];
  if (!columns.empty()) return columns;
  Random random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the digests need the same numbers each time
  for (const std::string& type : types) add_column(OperandType(type), columns, random);
  return columns;
}

}  // namespace surefuse::conformance

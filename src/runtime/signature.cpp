#include "runtime/signature.h"

#include "runtime/overlap.h"

namespace surefuse::runtime {
namespace {

// Enough for tensors of rank 3.
constexpr std::size_t kUsualWords = 8;

/// Tells a null pointer, each misalignment that matters to a dtype, and alignment to a vector.
std::int64_t address_class(const Buffer& buffer) {
  const auto address = reinterpret_cast<std::uintptr_t>(buffer.data());
  if (address == 0) return 0;
  if (address % kVectorBytes == 0) return 1;
  return address % size_of(buffer.dtype()) == 0 ? 2 : 3;
}

}  // namespace

Signature::Signature(List<Argument> inputs, List<Buffer> outputs, List<SymbolValue> symbols) {
  words_.reserve(3 + kUsualWords * (inputs.size() + outputs.size()));
  words_.push_back(inputs.size());
  words_.push_back(outputs.size());
  words_.push_back(symbols.size());
  for (const Argument& input : inputs) {
    if (const auto* buffer = std::get_if<Buffer>(&input)) {
      add(*buffer);
    } else {
      words_.push_back(-static_cast<std::int64_t>(input.index()));
    }
  }
  for (const Buffer& output : outputs) {
    add(output);
    words_.push_back(output.writable() ? 1 : 0);
  }
  for (const SymbolValue& symbol : symbols) {
    words_.push_back(symbol.value);
    words_.push_back(symbol.name.size());
    for (const char letter : symbol.name) words_.push_back(letter);
  }
  if (!outputs.empty()) add_intersections(inputs, outputs);
}

void Signature::add(const Buffer& buffer) {
  const auto rank = static_cast<std::int64_t>(buffer.shape().size());
  words_.push_back(rank << 16 | static_cast<int>(buffer.dtype()) << 8 | address_class(buffer));
  for (const std::int64_t extent : buffer.shape()) words_.push_back(extent);
  for (const std::int64_t stride : buffer.strides()) words_.push_back(stride);
}

/// Where an output's range of addresses meets another, their distance settles whether they overlap.
void Signature::add_intersections(List<Argument> inputs, List<Buffer> outputs) {
  for (const Meeting& meeting : find_meetings(inputs, outputs, arena_))
    words_.insert(words_.end(), {meeting.low, meeting.high, meeting.distance});
}

}  // namespace surefuse::runtime

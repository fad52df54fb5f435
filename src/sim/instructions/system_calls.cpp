#include "sim/instructions/system_calls.h"

#include <algorithm>
#include <cstdio>

#include "sim/calls.h"
#include "sim/memory.h"
#include "sim/warp.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

// The driver's buffer has this size too.
constexpr size_t kPrintedBytes = size_t{1} << 20;
constexpr size_t kLongestString = 4096;

/// One thread's view of its call's arguments, and of what they point to.
class Caller {
 public:
  Caller(Warp& warp, const Instruction& instruction, int lane)
      : warp_(warp),
        lane_(lane),
        pc_(warp.grid.program.pc_of(instruction)),
        signature_(warp.grid.program.calls[instruction.target].signature) {}

  uint64_t argument(size_t index, uint32_t size) const {
    return read_bits(read_passed(warp_, lane_, pc_, signature_.arguments[index])[0], 0, size);
  }

  void give_result(uint64_t result) const {
    Value value(1);
    std::memcpy(value[0].bytes.data(), &result, sizeof result);
    for (const Passed& passed : signature_.results) write_passed(warp_, lane_, pc_, passed, value);
  }

  uint64_t read(uint64_t address, uint32_t size) const {
    Payload payload;
    load({warp_, pc_, Action::Read, Space::Generic, size}, lane_, address, payload);
    report_use(warp_, payload.origin(0, size), pc_, "printed");
    return read_bits(payload, 0, size);
  }

  std::string string_at(uint64_t address) const {
    std::string text;
    while (text.size() < kLongestString) {
      const auto character = static_cast<char>(read(address + text.size(), 1));
      if (character == '\0') break;
      text += character;
    }
    return text;
  }

 private:
  Warp& warp_;
  int lane_;
  Pc pc_;
  const Signature& signature_;
};

template <class T>
std::string print_one(const std::string& specification, T value) {
  std::string text(kLongestString, '\0');
  const int length = std::snprintf(text.data(), text.size(), specification.c_str(), value);
  text.resize(std::clamp<int>(length, 0, kLongestString - 1));
  return text;
}

/// The host's printf sees only specifications rebuilt here from flags, short numbers and a known conversion.
std::string print_conversion(const Caller& caller, std::string_view& format, uint64_t& next_value) {
  const auto take = [&](std::string_view characters, size_t most) {
    const size_t length = std::min(format.find_first_not_of(characters), format.size());
    const std::string_view taken = format.substr(0, std::min(length, most));
    format.remove_prefix(length);
    return std::string(taken);
  };
  const auto value = [&](uint32_t size) {
    next_value = round_up(next_value, size) + size;
    return caller.read(next_value - size, size);
  };
  std::string specification = "%" + take("-+ #0", 5);
  const auto number = [&] {
    if (take("*", 1).empty()) return take("0123456789", 3);
    return std::to_string(std::clamp(static_cast<int32_t>(value(4)), -999, 999));
  };
  specification += number();
  if (!take(".", 1).empty()) {
    const std::string precision = number();
    if (!precision.starts_with('-')) specification += "." + precision;
  }
  const std::string length = take("hlzjt", 2);
  const uint32_t size = length.find_first_not_of('h') == std::string::npos ? 4 : 8;
  const uint32_t bits = length == "h" ? 16 : length == "hh" ? 8 : 8 * size;
  if (format.empty()) return specification;
  const char conversion = format.front();
  format.remove_prefix(1);
  const auto is = [&](std::string_view set) { return set.find(conversion) != std::string_view::npos; };
  if (is("diuoxX"))
    return print_one(specification + "ll" + conversion,
                     static_cast<long long>(extend(value(size), bits, is("di"))));
  if (is("fFeEgGaA")) return print_one(specification + conversion, from_bits<double>(value(8)));
  if (is("c")) return print_one(specification + conversion, static_cast<int>(value(4)));
  if (is("s")) return print_one(specification + conversion, caller.string_at(value(8)).c_str());
  if (is("p")) return formatted("{:#x}", value(8));
  return is("%") ? "%" : specification + conversion;
}

void print(Warp& warp, const Instruction& instruction, Mask lanes) {
  std::string& printed = warp.grid.outcome.printed;
  for (int lane : Lanes{lanes}) {
    const Caller caller(warp, instruction, lane);
    const std::string text = printed.size() < kPrintedBytes ? caller.string_at(caller.argument(0, 8)) : "";
    uint64_t next_value = caller.argument(1, 8);
    uint32_t conversions = 0;
    for (std::string_view format = text; !format.empty();) {
      const char character = format.front();
      format.remove_prefix(1);
      conversions += character == '%';
      printed += character == '%' ? print_conversion(caller, format, next_value) : std::string(1, character);
    }
    caller.give_result(conversions);
  }
}

void fail_assertion(Warp& warp, const Instruction& instruction, Mask lanes) {
  const Caller caller(warp, instruction, first_lane(lanes));
  trap(warp, instruction, first_lane(lanes),
       formatted("assertion `{}` failed", caller.string_at(caller.argument(0, 8))));
}

void allocate(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (int lane : Lanes{lanes}) {
    const Caller caller(warp, instruction, lane);
    caller.give_result(warp.grid.launch.memory->allocate_in_heap(caller.argument(0, 8)));
  }
}

// The memory lasts until the launch has ended, since that may run again.
void release(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (int lane : Lanes{lanes}) {
    if (const uint64_t address = Caller(warp, instruction, lane).argument(0, 8))
      warp.grid.outcome.freed.emplace_back(address,
                                           warp.grid.findings.site_of(spot_of(warp, lane, instruction)));
  }
}

bool have_sizes(const std::vector<Passed>& list, std::initializer_list<uint64_t> sizes) {
  return std::equal(list.begin(), list.end(), sizes.begin(), sizes.end(),
                    [](Passed passed, uint64_t size) { return passed.size == size; });
}

}  // namespace

Handler system_call(std::string_view name, const Signature& signature, bool has_heap) {
  if (name == "vprintf" && have_sizes(signature.arguments, {8, 8}) && have_sizes(signature.results, {4}))
    return print;
  if (name == "__assertfail" && have_sizes(signature.arguments, {8, 8, 4, 8, 8})) return fail_assertion;
  if (!has_heap || !have_sizes(signature.arguments, {8})) return nullptr;
  if (name == "malloc" && have_sizes(signature.results, {8})) return allocate;
  if (name == "free" && signature.results.empty()) return release;
  return nullptr;
}

}  // namespace surefuse::sim

#include "intercept/simulated/transfers.h"

#include <algorithm>
#include <cstring>

#include "intercept/simulated/invalid_call.h"
#include "support/messages.h"

namespace surefuse::intercept {
namespace {

using sim::ByteState;

constexpr int kMostPadding = 7;

bool is_empty(abi::Extent extent) { return extent.width == 0 || extent.height == 0 || extent.depth == 0; }

/// One side of a transfer that is not empty.
class Side {
 public:
  Side(Memory& memory, Rows rows, abi::Extent extent, std::string_view role) : rows_(rows), extent_(extent) {
    if (extent.height > 1 && extent.width > rows.pitch)
      refuse(abi::kInvalidPitch, "a row has {} bytes, and the pitch of the {} is {}", extent.width, role,
             rows.pitch);
    if (extent.depth > 1 && extent.height > rows.rows_per_slice)
      refuse(abi::kInvalidValue, "a slice has {} rows, and the height of the {} is {}", extent.height, role,
             rows.rows_per_slice);
    const double last_row = static_cast<double>(extent.depth - 1) * rows.rows_per_slice + (extent.height - 1);
    if (last_row * rows.pitch + extent.width >= 0x1p63)
      refuse(abi::kInvalidValue, "the {} is larger than any memory", role);
    allocation =
        memory.holder_of({rows.address, address_of(row_count() - 1) + extent.width - rows.address}, role);
  }

  std::uint64_t row_count() const { return extent_.height * extent_.depth; }
  std::byte* bytes(std::uint64_t row) const {
    return allocation == nullptr ? reinterpret_cast<std::byte*>(address_of(row))
                                 : &allocation->bytes[offset_of(row)];
  }
  /// Empty if they are not followed.
  std::span<ByteState> states(std::uint64_t row) const {
    if (allocation == nullptr || allocation->states.empty()) return {};
    return allocation->states.subspan(offset_of(row), extent_.width);
  }
  std::int64_t offset_of(std::uint64_t row) const {
    return static_cast<std::int64_t>(address_of(row) - allocation->address);
  }

  void check_races(SimulatedGpu& gpu, const std::string& work, bool writes) const {
    if (allocation == nullptr) return;
    Streams::Access access{work, writes};
    for (std::uint64_t row = 0; row < row_count(); ++row)
      access.ranges.push_back({offset_of(row), offset_of(row) + static_cast<std::int64_t>(extent_.width)});
    if (auto race = gpu.streams.add(*allocation, std::move(access))) gpu.reporter.report(std::move(*race));
  }

  Allocation* allocation = nullptr;

 private:
  Address address_of(std::uint64_t row) const {
    return rows_.from({0, row % extent_.height, row / extent_.height}).address;
  }

  Rows rows_;
  abi::Extent extent_;
};

/// The host is a program's output. But a correct one may fetch all of a buffer and use a part, so unwritten
/// bytes are a finding only where that cannot be the reason.
void check_copy_to_host(SimulatedGpu& gpu, const Side& source) {
  std::uint64_t all = 0;
  std::uint64_t unwritten = 0;
  std::int64_t first = 0;
  bool is_tainted = false;
  bool exceeds_padding = false;
  for (std::uint64_t row = 0; row < source.row_count(); ++row) {
    const std::span<const ByteState> states = source.states(row);
    if (unwritten == 0 && !states.empty())
      first = source.offset_of(row) + (std::ranges::find(states, ByteState::Undefined) - states.begin());
    exceeds_padding = exceeds_padding || std::search_n(states.begin(), states.end(), kMostPadding + 1,
                                                       ByteState::Undefined) != states.end();
    all += states.size();
    unwritten += std::ranges::count(states, ByteState::Undefined);
    is_tainted = is_tainted || std::ranges::find(states, ByteState::Tainted) != states.end();
  }
  if (all == 0) return;
  const Allocation& allocation = *source.allocation;
  if (is_tainted && allocation.taint) {
    sim::Finding finding = *allocation.taint;
    finding.message += ", and then copied to the host";
    gpu.reporter.report(std::move(finding));
  }
  if (unwritten == 0 || (unwritten < all && !allocation.last_writer && !exceeds_padding)) return;
  std::string message =
      formatted("nothing wrote {} of the {} that go to the host from {}, the first at offset {}", unwritten,
                counted(all, "byte"), allocation.name, first);
  if (unwritten < all && !allocation.last_writer)
    return warn_once(formatted("the host gets bytes of {} that nothing wrote, as 0xff", allocation.name));
  sim::Finding finding{unwritten == all ? sim::FindingKind::Uninitialized : sim::FindingKind::UnwrittenOutput,
                       std::move(message),
                       {},
                       {},
                       allocation.name,
                       {},
                       first,
                       unwritten};
  if (unwritten < all) {
    finding.message += formatted("; each thread of {} stored once, so its grid may be too small",
                                 allocation.last_writer->work);
    finding.site = allocation.last_writer->site;
  }
  gpu.reporter.report(std::move(finding));
}

}  // namespace

Rows rows_of_array(Memory& memory, Address array, abi::Extent position, abi::Extent extent) {
  const Image& image = memory.image_of(array);
  const auto fits = [](std::uint64_t start, std::uint64_t count, std::uint64_t limit) {
    return start <= limit && count <= limit - start;
  };
  if (!fits(position.width, extent.width, image.row_bytes()) ||
      !fits(position.height, extent.height, image.extents[1]) ||
      !fits(position.depth, extent.depth, image.extents[2])) {
    throw InvalidCall{
        {abi::kInvalidValue},
        formatted("{} x {} x {} bytes at ({}, {}, {}) leave {}, which has {} x {} x {}", extent.width,
                  extent.height, extent.depth, position.width, position.height, position.depth,
                  memory.find(array)->name, image.row_bytes(), image.extents[1], image.extents[2]),
        sim::FindingKind::OutOfBounds};
  }
  return Rows{array, image.pitch, image.extents[1]}.from(position);
}

void Copy::validate(Memory& memory) const {
  if (is_empty(extent)) return;
  const Side destination(memory, to, extent, "destination");
  const Side source(memory, from, extent, "source");
}

void Copy::run(SimulatedGpu& gpu, const std::string& work) const {
  if (is_empty(extent)) return;
  const Side destination(gpu.memory, to, extent, "destination");
  const Side source(gpu.memory, from, extent, "source");
  source.check_races(gpu, work, false);
  destination.check_races(gpu, work, true);
  const bool is_followed = !destination.states(0).empty();
  if (is_followed) {
    destination.allocation->last_writer.reset();
  } else {
    check_copy_to_host(gpu, source);
  }

  for (std::uint64_t row = 0; row < source.row_count(); ++row) {
    std::memmove(destination.bytes(row), source.bytes(row), extent.width);
    const std::span<ByteState> states = source.states(row);
    if (!is_followed) {
      show_unwritten(destination.bytes(row), states);
    } else if (states.empty()) {
      std::ranges::fill(destination.states(row), ByteState::Given);
    } else {
      if (std::ranges::find(states, ByteState::Tainted) != states.end())
        destination.allocation->taint = source.allocation->taint;
      std::memmove(destination.states(row).data(), states.data(), states.size());
    }
  }
}

void Fill::validate(Memory& memory) const {
  if (!is_empty(extent) && Side(memory, to, extent, "destination").allocation == nullptr)
    refuse(abi::kInvalidValue, "the destination is the host's memory");
}

void Fill::run(SimulatedGpu& gpu, const std::string& work) const {
  if (is_empty(extent)) return;
  const Side destination(gpu.memory, to, extent, "destination");
  destination.check_races(gpu, work, true);
  for (std::uint64_t row = 0; row < destination.row_count(); ++row) {
    std::byte* bytes = destination.bytes(row);
    for (std::uint64_t i = 0; i < extent.width; i += pattern.size())
      std::copy_n(reinterpret_cast<const std::byte*>(pattern.data()), pattern.size(), bytes + i);
    std::ranges::fill(destination.states(row), ByteState::Given);
  }
}

}  // namespace surefuse::intercept

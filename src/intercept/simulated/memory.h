// A simulated program's allocations. Each lies far from the others, and no address is used twice, so a
// pointer that has overrun or been freed still tells where it came from.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "intercept/gpu.h"
#include "sim/global_memory.h"
#include "support/zeroed.h"

namespace surefuse::intercept {

struct Allocation : sim::Allocation {
  enum class Kind : std::uint8_t {
    Device,
    Array,
    Variable,
    Heap,  // from `malloc` in a kernel
    // The host can reach these too, at the same address.
    Managed,
    Pinned,
    Registered,
  };

  Kind kind = Kind::Device;
  bool is_variable = false;
  Range claim;                 // the addresses that count as its own
  std::optional<Image> image;  // of an array
  struct Writer {
    std::string work;
    sim::Site site;
  };
  /// The launch that wrote it last, if each of its threads stored there once, next to its neighbours.
  std::optional<Writer> last_writer;

  Zeroed<std::byte> own_bytes;
  Zeroed<sim::ByteState> own_states;

  bool is_on_host() const { return kind >= Kind::Managed; }
};

/// Sets the bytes that nothing wrote to ones, which is how a kernel reads them.
void show_unwritten(std::byte* bytes, std::span<const sim::ByteState> states);

class Memory final : public sim::GlobalMemory {
 public:
  using Kind = Allocation::Kind;

  explicit Memory(const Gpu& gpu) : gpu_(gpu) {}

  /// Only a variable is given a name. Throws a `CudaError` if there is no room.
  Allocation& allocate(Kind kind, std::uint64_t size, std::string name = "");
  void register_host_memory(Range range);
  /// The one that starts at the address. Throws an `InvalidCall` unless it is live and of one of these kinds.
  Allocation& to_release(Address address, std::initializer_list<Kind> kinds);
  void release(Allocation& allocation);
  std::uint64_t free_bytes() const;

  /// Null for ordinary memory of the host. Throws an `InvalidCall` if the range leaves its allocation.
  Allocation* holder_of(Range range, std::string_view role);

  /// Throws an `InvalidCall` unless it is the handle of an array.
  const Image& image_of(Address array);
  /// All that are live, but for variables.
  std::vector<Allocation*> owned_by_program();

  Allocation* find(std::uint64_t address) override;
  const Texture* find_texture(std::uint64_t handle) override { return gpu_.texture_of(handle | kHandleMark); }
  std::uint64_t allocate_in_heap(std::uint64_t size) override;

  std::uint64_t heap_limit = std::uint64_t{8} << 20;

 private:
  Allocation& add(Allocation allocation);

  const Gpu& gpu_;
  std::map<Address, Allocation> allocations_;  // by the start of the claim
  std::uint64_t count_ = 0;                    // of the program's own
  std::uint64_t other_count_ = 0;              // of variables and the heap's
  std::uint64_t used_bytes_ = 0;
  std::uint64_t heap_bytes_ = 0;
};

}  // namespace surefuse::intercept

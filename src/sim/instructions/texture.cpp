// Textures and surfaces. Their texels lie in allocations, so every check on memory applies to them.
#include <algorithm>

#include "sim/instructions/opcodes.h"
#include "sim/memory.h"
#include "sim/texture_unit.h"
#include "sim/warp.h"
#include "support/format.h"

namespace surefuse::sim {
namespace {

// The inputs are the handle, the layer, three coordinates, and what a store writes. `target` is the number of
// axes, and `Mode::source_type` the coordinates' type.
constexpr int kLayer = 1;
constexpr int kFirstCoordinate = 2;
constexpr int kFirstValue = 5;
constexpr uint32_t kChannels = 4;

/// The `Mode::variant` of a surface instruction. That of `tld4` is its channel.
enum Boundary : uint8_t { Traps, Clamps, GivesZero };

/// One thread's view of a texture or a surface.
class Texels {
 public:
  Texels(Warp& warp, const Instruction& instruction, int lane, bool is_surface)
      : warp_(warp), instruction_(instruction), lane_(lane), spot_(spot_of(warp, lane, instruction)) {
    for (int i = kLayer; i < kFirstValue; ++i)
      report_use(warp, origin_in(warp, instruction.in[i], lane), spot_.pc, "used as a coordinate");
    texture_ = warp.grid.launch.memory->find_texture(input(0));
    if (texture_ && texture_->sampler.has_value() != is_surface) return;
    texture_ = nullptr;
    warp.grid.findings.report({FindingKind::InvalidTexture, spot_}, [&] {
      return formatted("{:#x} is not a {} object, or has been destroyed", input(0),
                       is_surface ? "surface" : "texture");
    });
  }

  /// Null for an invalid handle.
  const Texture* texture() const { return texture_; }
  uint64_t input(int index) const { return warp_.registers[instruction_.in[index]][lane_]; }

  std::array<float, 3> coordinates() const {
    std::array<float, 3> all{};
    for (uint32_t axis = 0; axis < texture_->image.axes; ++axis) {
      const uint64_t bits = input(kFirstCoordinate + axis);
      all[axis] = instruction_.mode.source_type == Type::F32 ? from_bits<float>(bits)
                                                             : static_cast<float>(from_bits<int32_t>(bits));
    }
    return all;
  }

  /// The texel's channels, and why each is undefined.
  struct Texel {
    std::array<uint32_t, kChannels> bits{};
    std::array<Origin, kChannels> origins{};
  };

  Texel read(std::optional<TexelIndex> index, const Sampler& sampler) const {
    const Image& image = texture_->image;
    const uint32_t size = image.format.bits / 8;
    Payload payload;
    if (index) {
      auto [x, y, z] = *index;
      if (image.is_layered)
        z = std::clamp<int64_t>(from_bits<int32_t>(input(kLayer)), 0, image.extents[2] - 1);
      load({warp_, spot_.pc, Action::Read, Space::Global, image.format.bytes()}, lane_,
           address(uint64_t{x} * image.format.bytes(), y, z), payload);
    }
    Texel texel;
    for (uint32_t c = 0; c < image.format.channels; ++c) {
      texel.bits[c] = index ? read_bits(payload, c * size, size) : border_channel(image.format, sampler, c);
      texel.origins[c] = warp_.grid.parts.whole(payload.origin(c * size, size));
    }
    return texel;
  }

  void give(const Texel& result) const {
    for (uint32_t c = 0; c < kChannels; ++c) {
      warp_.registers[instruction_.out[c]][lane_] = result.bits[c];
      set_origin(warp_, instruction_.out[c], lane_, result.origins[c]);
    }
  }

  /// Where a surface access of this size goes, if anywhere. Its x counts bytes.
  std::optional<uint64_t> surface_address(const Access& access) const {
    if (!texture_) return std::nullopt;
    const Image& image = texture_->image;
    const auto coordinate = [&](int index) -> int64_t { return from_bits<int32_t>(input(index)); };
    const std::array<int64_t, 3> given{coordinate(kFirstCoordinate), coordinate(kFirstCoordinate + 1),
                                       coordinate(image.is_layered ? kLayer : kFirstCoordinate + 2)};
    const std::array<int64_t, 3> last{
        static_cast<int64_t>(image.row_bytes() / access.size * access.size) - access.size,
        image.extents[1] - 1, image.extents[2] - 1};
    std::array<int64_t, 3> nearest{};
    for (int axis = 0; axis < 3; ++axis)
      nearest[axis] = std::max<int64_t>(0, std::min(given[axis], last[axis]));
    const bool is_inside = nearest == given && last[0] >= 0;
    if (is_inside || instruction_.mode.variant == Clamps) return address(nearest[0], nearest[1], nearest[2]);
    if (instruction_.mode.variant == GivesZero) return std::nullopt;
    warp_.grid.findings.report({FindingKind::OutOfBounds, spot_}, [&] {
      const uint32_t axes = image.is_layered ? 3 : std::max(image.axes, instruction_.target);
      return formatted(
          "a {} of {} at ({}) is outside a surface of {} texels of {}; x counts bytes",
          name_of(access.action), counted(access.size, "byte"), join(std::span(given).first(axes), ", "),
          join(std::span(image.extents).first(axes), " x "), counted(image.format.bytes(), "byte"));
    });
    return std::nullopt;
  }

 private:
  uint64_t address(uint64_t byte, uint64_t y, uint64_t z) const {
    return texture_->memory + (z * texture_->image.extents[1] + y) * texture_->image.pitch + byte;
  }

  Warp& warp_;
  const Instruction& instruction_;
  int lane_;
  Spot spot_;
  const Texture* texture_ = nullptr;
};

using Texel = Texels::Texel;

Texel converted(Texel texel, TexelFormat format, const Sampler& sampler) {
  for (uint32_t c = 0; c < format.channels; ++c)
    texel.bits[c] = convert_channel(format, sampler, texel.bits[c]);
  return texel;
}

Texel filtered(const Texels& texels, const Image& image, const Sampler& sampler) {
  const Taps taps = linear_taps(image, sampler, texels.coordinates());
  std::array<std::array<uint32_t, kCorners>, kChannels> bits{};
  Texel result;
  for (int corner = 0; corner < kCorners; ++corner) {
    if (!taps[corner].counts) continue;
    const Texel texel = texels.read(taps[corner].texel, sampler);
    for (uint32_t c = 0; c < kChannels; ++c) {
      bits[c][corner] = texel.bits[c];
      if (texel.origins[c] != 0) result.origins[c] = texel.origins[c];
    }
  }
  for (uint32_t c = 0; c < image.format.channels; ++c)
    result.bits[c] = filter_channel(image.format, taps, bits[c]);
  return result;
}

Texel sampled(const Texels& texels, const Image& image, const Sampler& sampler,
              const Instruction& instruction) {
  if (image.storage == Image::Storage::Linear && instruction.mode.source_type == Type::S32) {
    const auto index = from_bits<uint32_t>(texels.input(kFirstCoordinate));
    return index < image.extents[0]
               ? converted(texels.read(TexelIndex{index}, sampler), image.format, sampler)
               : Texel{};
  }
  if (sampler.is_linear) return filtered(texels, image, sampler);
  return converted(texels.read(nearest_tap(image, sampler, texels.coordinates()).texel, sampler),
                   image.format, sampler);
}

Texel gathered(const Texels& texels, const Image& image, const Sampler& sampler,
               const Instruction& instruction) {
  constexpr int kCounterClockwise[kChannels] = {2, 3, 1, 0};
  const Taps taps = linear_taps(image, sampler, texels.coordinates());
  Texel result;
  for (uint32_t i = 0; i < kChannels; ++i) {
    const Texel texel = texels.read(taps[kCounterClockwise[i]].texel, sampler);
    result.bits[i] = gather_channel(image.format, sampler, texel.bits[instruction.mode.variant]);
    result.origins[i] = texel.origins[instruction.mode.variant];
  }
  return result;
}

template <Texel (*kLookUp)(const Texels&, const Image&, const Sampler&, const Instruction&)>
void read_texture(Warp& warp, const Instruction& instruction, Mask lanes) {
  for (int lane : Lanes{lanes}) {
    const Texels texels(warp, instruction, lane, false);
    const Texture* texture = texels.texture();
    texels.give(texture && texture->sampler ? kLookUp(texels, texture->image, *texture->sampler, instruction)
                                            : Texel{});
  }
}

void read_surface(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint32_t size = bytes_of(instruction.mode.type);
  const Access access = access_of(warp, instruction, Action::Read, size * instruction.output_count);
  for (int lane : Lanes{lanes}) {
    Payload payload{};
    if (const auto address = Texels(warp, instruction, lane, true).surface_address(access))
      load(access, lane, *address, payload);
    for (int i = 0; i < instruction.output_count; ++i)
      unpack(warp, instruction.out[i], lane, payload, i * size, size);
  }
}

void write_surface(Warp& warp, const Instruction& instruction, Mask lanes) {
  const uint32_t size = bytes_of(instruction.mode.type);
  const int count = instruction.input_count - kFirstValue;
  const Access access = access_of(warp, instruction, Action::Write, size * count);
  for (int lane : Lanes{lanes}) {
    Payload payload;
    for (int i = 0; i < count; ++i)
      pack(warp, instruction.in[kFirstValue + i], lane, payload, i * size, size);
    if (const auto address = Texels(warp, instruction, lane, true).surface_address(access))
      store(access, lane, *address, payload);
  }
}

/// The geometry, and `[handle, {coordinates}]`.
void take_location(Decoder& d, Type coordinate) {
  const uint8_t geometry = d.take_one({"1d", "2d", "3d", "a1d", "a2d"});
  const bool is_layered = geometry >= 3;
  const uint32_t axes = geometry % 3 + 1;
  if (!d.symbols.is_placed())
    d.symbols.reject("only a whole program can make textures and surfaces; run it with 'surefuse simulate'");
  const ptx::Operand& location = d.next_operand();
  d.require(location.kind == ptx::Operand::Kind::Address && location.items.size() == 2);
  const std::vector<ptx::Operand>& list = location.items[1].items;
  d.require(list.size() >= axes + is_layered);
  d.add_input(d.read(location.items[0], Type::U64));
  d.add_input(is_layered ? d.read(list[0], Type::U32) : d.symbols.constant(0));
  for (uint32_t axis = 0; axis < 3; ++axis)
    d.add_input(axis < axes ? d.read(list[is_layered + axis], coordinate) : d.symbols.constant(0));
  d.instruction.target = axes;
  d.instruction.mode.source_type = coordinate;
  d.instruction.space = Space::Global;
  d.instruction.flow = Flow::Memory;
}

void take_texture_operands(Decoder& d) {
  d.require(d.take("v4"));
  d.take_type({Type::F32, Type::U32, Type::S32});
  const Type coordinate = d.take_type({Type::F32, Type::S32});
  d.outputs(kChannels);
  take_location(d, coordinate);
}

// No texture here has a second level, so a level or a gradient changes nothing.
void decode_tex(Decoder& d) {
  const uint8_t level_operands = d.take_any({"base", "level", "grad"}).value_or(0);
  take_texture_operands(d);
  for (int i = 0; i < level_operands; ++i) d.next_operand();
  d.instruction.run = read_texture<sampled>;
}

void decode_tld4(Decoder& d) {
  d.instruction.mode.variant = d.take_one({"r", "g", "b", "a"});
  take_texture_operands(d);
  d.instruction.run = read_texture<gathered>;
}

void decode_surface_access(Decoder& d) {
  const bool is_load = d.opcode() == "suld";
  d.require(d.take("b"));
  d.take_cache_hints();
  d.instruction.mode.variant = d.take_one({"trap", "clamp", "zero"});
  const Type type = d.instruction.mode.type = d.take_type({Type::B8, Type::B16, Type::B32, Type::B64});
  const uint32_t count = d.take_vector_width();
  d.require(count * bytes_of(type) <= 16);
  if (is_load) d.outputs(count);
  take_location(d, Type::S32);
  if (!is_load) d.inputs(type, count);
  d.instruction.run = is_load ? read_surface : write_surface;
}

constexpr Opcode kOpcodes[] = {{"tex", decode_tex},
                               {"tld4", decode_tld4},
                               {"suld", decode_surface_access},
                               {"sust", decode_surface_access}};

}  // namespace

Opcodes texture_opcodes() { return kOpcodes; }

}  // namespace surefuse::sim

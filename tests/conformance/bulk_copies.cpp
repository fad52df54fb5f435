// Runs one copy between a tensor and a tile of shared memory. The form's word is `load`, `store` or a
// reduction such as `add`. With no `box` it is a plain bulk copy.
#include <bit>
#include <cstring>

#include "forms.h"
#include "kernel_forms.h"
#include "sim/lanes.h"
#include "support/format.h"

namespace surefuse::conformance {
namespace {

using backend::TensorMap;
using Role = backend::Region::Role;

/// In the driver's order.
const std::vector<std::string> kElements =
    split("u8 u16 u32 s32 u64 s64 f16 f32 f64 bf16 f32.ftz tf32 tf32.ftz", ' ');
/// In that of `tensormap.replace`.
const std::vector<std::string> kReplacedElements =
    split("u8 u16 u32 s32 u64 s64 f16 f32 f32.ftz f64 bf16 tf32 tf32.ftz", ' ');

std::ptrdiff_t index_in(const std::vector<std::string>& names, const std::string& name) {
  return std::find(names.begin(), names.end(), name) - names.begin();
}

/// Column 0 and column 1 begin with every pair of edge values.
std::vector<std::uint8_t> contents(const std::string& element, int column, std::size_t bytes) {
  const std::string type = element.substr(0, element.find('.'));
  const std::size_t size = OperandType(type).element_bits / 8;
  const std::vector<std::uint64_t>& values = operands_for({type, type});
  std::vector<std::uint8_t> data(bytes);
  for (std::size_t i = 0; i < bytes / size; ++i)
    std::memcpy(&data[i * size], &values[column * kCases + i % kCases], size);
  return data;
}

/// Leaves the address of the map in `map`. One that is `built` starts as zeros, and one that is `edited` as
/// the parameter, of which only the address and the extents change.
std::string map_statements(const KernelForm& form, const TensorMap& map) {
  const std::string origin = form.text("map");
  std::string text = "mov.u64 map, given; cvta.param.u64 map, map;\n";
  if (origin.empty()) return text + "prefetch.tensormap [map];\n";
  text += formatted(
      "mad.wide.u32 at, lane, 4, map; {}; mad.lo.u32 t, lane, 4, draft; st.shared.b32 [t], w0; bar.warp.sync "
      "-1;\n",
      origin == "built" ? "mov.b32 w0, 0" : "ld.b32 w0, [at]");
  const auto replace = [&](const char* field, int bits, const std::string& operands) {
    text += formatted("@first tensormap.replace.tile.{}.shared::cta.b1024.b{} [draft], {};\n", field, bits,
                      operands);
  };
  replace("global_address", 64, "tensor");
  for (std::uint32_t axis = 0; axis < map.rank; ++axis) {
    replace("global_dim", 32, formatted("{}, {}", axis, map.extents[axis]));
    if (origin != "built") continue;
    replace("box_dim", 32, formatted("{}, {}", axis, map.box[axis]));
    replace("element_stride", 32, formatted("{}, {}", axis, map.element_strides[axis]));
    if (axis > 0) replace("global_stride", 64, formatted("{}, {}", axis - 1, map.strides[axis - 1]));
  }
  if (origin == "built") {
    replace("rank", 32, formatted("{}", map.rank - 1));
    replace("elemtype", 32, formatted("{}", index_in(kReplacedElements, form.text("type"))));
    replace("interleave_layout", 32, "0");
    replace("swizzle_mode", 32, formatted("{}", static_cast<int>(map.swizzle)));
    replace("fill_mode", 32, formatted("{}", static_cast<int>(map.fill)));
  }
  return text + R"(ld.param.u64 map, [spare]; bar.warp.sync -1;
tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [map], [draft], 128;
fence.proxy.tensormap::generic.acquire.gpu [map], 128;
)";
}

std::string copy_statements(const KernelForm& form, const TensorMap& map, std::size_t bytes) {
  const bool is_box = !form.text("box").empty();
  const std::string kind = is_box ? formatted(".tensor.{}d", map.rank) : "";
  const std::string global = is_box ? formatted("[map, {{{}}}]", form.text("at")) : "[tensor]";
  const std::string shared = formatted("[tile+{}]", form.number("start"));
  const std::string size = is_box ? "" : formatted(", {}", bytes);
  if (form.word == "load") {
    // The wait gives up in the end, so that a wrong count cannot hang a GPU.
    return formatted(R"(cp.async.bulk.prefetch{0}.L2.global {1}{3};
mbarrier.arrive.expect_tx.shared.b64 _, [barrier], {4};
cp.async.bulk{0}.shared::cluster.global.mbarrier::complete_tx::bytes {2}, {1}{3}, [barrier]; mov.u32 t, 0;
wait: add.u32 t, t, 1; mbarrier.test_wait.parity.shared.b64 p, [barrier], 0; setp.lt.and.u32 again, t, 100000, !p; @again bra wait;
@!p st.shared.b32 [tile], 0xbad;)",
                     kind, global, shared, size, is_box ? map.box_bytes() : bytes);
  }
  const std::string reduction =
      form.word == "store" ? "" : "." + form.word + (is_box ? "" : "." + form.text("type"));
  return formatted(
      "cp{}.async.bulk{}.global.shared::cta.bulk_group{} {}, {}{};\ncp.async.bulk.commit_group; "
      "cp.async.bulk.wait_group 0;",
      reduction.empty() ? "" : ".reduce", kind, reduction, global, shared, size);
}

}  // namespace

TensorMap map_of(const KernelForm& form) {
  TensorMap map;
  const std::string type = form.text("type");
  map.element = static_cast<TensorMap::Element>(
      index_in(kElements, type[0] == 'b' && type != "bf16" ? "u" + type.substr(1) : type));
  map.swizzle = static_cast<TensorMap::Swizzle>(
      std::countr_zero(static_cast<unsigned>(form.number("swizzle", 16))) - 4);
  map.fill = form.text("fill") == "nan" ? TensorMap::Fill::NaN : TensorMap::Fill::Zero;
  map.rank = static_cast<std::uint32_t>(form.numbers("extents").size());
  const auto take = [&](const char* option, auto& field) {
    const std::vector<std::int64_t> numbers = form.numbers(option);
    std::copy_n(numbers.begin(), std::min(numbers.size(), field.size()), field.begin());
  };
  take("extents", map.extents);
  take("box", map.box);
  take("steps", map.element_strides);
  for (std::size_t i = 0; i < map.strides.size(); ++i)
    map.strides[i] = sim::round_up((i == 0 ? map.element_bytes() : map.strides[i - 1]) * map.extents[i], 16);
  take("strides", map.strides);
  return map;
}

Words run_bulk_copy(backend::Device& device, const KernelForm& form) {
  TensorMap map = map_of(form);
  const std::size_t bytes =
      sim::round_up(map.rank == 1 ? map.extents[0] * map.element_bytes()
                                  : map.strides[map.rank - 2] * map.extents[map.rank - 1],
                    16);
  const std::size_t tile_bytes = std::max<std::size_t>(sim::round_up(bytes, 1024), 8192);
  const std::string ptx = formatted(R"(.version 8.7
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 memory[];
.visible .entry copy(.param .u64 ptensor, .param .u64 ptile, .param .u64 spare, .param .align 64 .b8 given[128]) {{
.reg .pred p, first, again; .reg .b32 lane, t, u, tile, draft, barrier, w<4>; .reg .b64 tensor, saved, map, at;
mov.u32 lane, %tid.x; setp.eq.u32 first, lane, 0; ld.param.u64 tensor, [ptensor]; ld.param.u64 saved, [ptile];
mov.u32 tile, memory; add.u32 draft, tile, {0}; add.u32 barrier, draft, 128;
mul.lo.u32 t, lane, 16;
fill: mad.wide.u32 at, t, 1, saved; ld.global.v4.b32 {{w0,w1,w2,w3}}, [at]; add.u32 u, tile, t; st.shared.v4.b32 [u], {{w0,w1,w2,w3}};
add.u32 t, t, 512; setp.lt.u32 p, t, {0}; @p bra fill;
@first mbarrier.init.shared.b64 [barrier], 1;
{1}fence.proxy.async; bar.sync 0; @!first bra done;
{2}
done: bar.sync 0; mul.lo.u32 t, lane, 16;
save: add.u32 u, tile, t; ld.shared.v4.b32 {{w0,w1,w2,w3}}, [u]; mad.wide.u32 at, t, 1, saved; st.global.v4.b32 [at], {{w0,w1,w2,w3}};
add.u32 t, t, 512; setp.lt.u32 p, t, {0}; @p bra save;
ret;
}}
)",
                                    tile_bytes, map_statements(form, map), copy_statements(form, map, bytes));

  const Buffer tensor(device, contents(form.text("type"), 0, bytes));
  const Buffer tile(device, contents(form.text("type"), 1, tile_bytes));
  const Buffer spare(device, std::vector<std::uint8_t>(sim::kTensorMapBytes));
  struct Parameters {
    std::uint64_t addresses[3];
    alignas(sim::kTensorMapAlignment) backend::EncodedTensorMap map;
  } parameters{{tensor.address(), tile.address(), spare.address()}};
  const bool is_edited = form.text("map") == "edited";
  map.address = is_edited ? spare.address() : tensor.address();
  if (is_edited) map.extents.fill(1);
  if (!form.text("box").empty()) parameters.map = device.encode(map);

  const backend::Region regions[] = {tensor.region("tensor", Role::InOut), tile.region("tile", Role::InOut),
                                     spare.region("spare", Role::Scratch)};
  backend::Entry entry{"copy", 32, static_cast<std::int64_t>(tile_bytes + 256)};
  entry.parameter_offsets = {0, 8, 16, offsetof(Parameters, map)};
  device.load(entry, ptx)
      ->launch({.parameters = std::as_bytes(std::span(&parameters, 1)), .regions = regions});
  return (form.word == "load" ? tile : tensor).download();
}

}  // namespace surefuse::conformance

#include "sim/decode/special_registers.h"

#include "sim/addresses.h"
#include "sim/machine.h"

namespace surefuse::sim {
namespace {

using Special = decltype(Preset::special);

const Geometry& geometry(const Warp& warp) { return warp.grid.geometry; }
uint64_t rank(const Warp& warp, int /*lane*/) { return warp.block.id % geometry(warp).cluster_size(); }

uint64_t total_shared_bytes(const Warp& warp, int /*lane*/) {
  uint64_t bytes = 0;
  for (const Object& object : warp.block.shared) bytes += object.size;
  return bytes;
}

uint64_t grid_barrier(const Warp& warp, int /*lane*/) {
  return warp.grid.launch.is_cooperative ? warp.grid.program.grid_barrier : 0;
}

template <uint32_t Dim3::*kAxis>
Special coordinate(std::string_view name) {
  constexpr std::pair<std::string_view, Special> kRegisters[] = {
      {"%tid",
       [](const Warp& w, int lane) -> uint64_t { return geometry(w).thread_index(w.id, lane).*kAxis; }},
      {"%ntid", [](const Warp& w, int) -> uint64_t { return geometry(w).block.*kAxis; }},
      {"%ctaid", [](const Warp& w, int) -> uint64_t { return geometry(w).block_index(w.block.id).*kAxis; }},
      {"%nctaid", [](const Warp& w, int) -> uint64_t { return geometry(w).grid.*kAxis; }},
      {"%clusterid",
       [](const Warp& w, int) -> uint64_t { return geometry(w).cluster_index(w.block.id).*kAxis; }},
      {"%nclusterid", [](const Warp& w, int) -> uint64_t { return geometry(w).clusters().*kAxis; }},
      {"%cluster_ctaid",
       [](const Warp& w, int) -> uint64_t { return geometry(w).index_in_cluster(w.block.id).*kAxis; }},
      {"%cluster_nctaid", [](const Warp& w, int) -> uint64_t { return geometry(w).cluster.*kAxis; }},
  };
  for (const auto& [spelling, special] : kRegisters) {
    if (spelling == name) return special;
  }
  return nullptr;
}

constexpr std::pair<std::string_view, Special> kScalars[] = {
    {"%laneid", [](const Warp&, int lane) -> uint64_t { return lane; }},
    {"%lanemask_eq", [](const Warp&, int lane) -> uint64_t { return bit(lane); }},
    {"%lanemask_lt", [](const Warp&, int lane) -> uint64_t { return low_bits(lane); }},
    {"%lanemask_le", [](const Warp&, int lane) -> uint64_t { return low_bits(lane + 1); }},
    {"%lanemask_ge", [](const Warp&, int lane) -> uint64_t { return ~low_bits(lane); }},
    {"%lanemask_gt", [](const Warp&, int lane) -> uint64_t { return ~low_bits(lane + 1); }},
    {"%warpid", [](const Warp& w, int) -> uint64_t { return index_in_block(w.id); }},
    {"%nwarpid", [](const Warp&, int) -> uint64_t { return kWarpsPerMultiprocessor; }},
    {"%smid", [](const Warp& w, int) -> uint64_t { return w.block.id % kMultiprocessors; }},
    {"%nsmid", [](const Warp&, int) -> uint64_t { return kMultiprocessors; }},
    {"%gridid", [](const Warp&, int) -> uint64_t { return 1; }},
    {"%cluster_ctarank", rank},
    {"%cluster_nctarank", [](const Warp& w, int) -> uint64_t { return geometry(w).cluster_size(); }},
    {"%is_explicit_cluster", [](const Warp& w, int) -> uint64_t { return geometry(w).cluster_size() > 1; }},
    {"%dynamic_smem_size", [](const Warp& w, int) -> uint64_t { return w.grid.launch.dynamic_shared_bytes; }},
    {"%total_smem_size", total_shared_bytes},
    {"%envreg1", [](const Warp& w, int lane) { return grid_barrier(w, lane) >> 32; }},
    {"%envreg2", grid_barrier},
};

}  // namespace

std::optional<Preset> special_register(std::string_view name) {
  const std::string_view stem = name.substr(0, name.find('.'));
  Special special = nullptr;
  if (name.ends_with(".x")) special = coordinate<&Dim3::x>(stem);
  if (name.ends_with(".y")) special = coordinate<&Dim3::y>(stem);
  if (name.ends_with(".z")) special = coordinate<&Dim3::z>(stem);
  for (const auto& [spelling, scalar] : kScalars) {
    if (spelling == name) special = scalar;
  }
  if (!special) return std::nullopt;
  return Preset{kNoRow, 0, special, stem == "%tid" || stem.starts_with("%lane")};
}

uint64_t own_shared_window(const Warp& warp, int lane) { return rank(warp, lane) << kRankShift; }

uint64_t dynamic_shared_address(const Warp& warp, int lane) {
  return own_shared_window(warp, lane) + warp.block.shared[kDynamicSharedSlot].base;
}

}  // namespace surefuse::sim

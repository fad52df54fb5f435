#include "sim/ptx/types.h"

#include <iterator>
#include <utility>

namespace surefuse::sim {
namespace {

struct TypeRow {
  std::string_view name;
  uint32_t bytes;
};

// In the order of `Type`.
constexpr TypeRow kTypes[] = {
    {"pred", 1}, {"b1", 1},    {"b8", 1},    {"b16", 2},  {"b32", 4},   {"b64", 8},    {"b128", 16},
    {"u8", 1},   {"u16", 2},   {"u32", 4},   {"u64", 8},  {"s8", 1},    {"s16", 2},    {"s32", 4},
    {"s64", 8},  {"u16x2", 4}, {"s16x2", 4}, {"f16", 2},  {"f16x2", 4}, {"bf16", 2},   {"bf16x2", 4},
    {"tf32", 4}, {"f32", 4},   {"f64", 8},   {"e4m3", 1}, {"e5m2", 1},  {"e4m3x2", 2}, {"e5m2x2", 2},
};
static_assert(std::size(kTypes) == static_cast<size_t>(Type::E5M2x2) + 1);

constexpr std::pair<std::string_view, Space> kSpaces[] = {
    {"global", Space::Global},
    {"const", Space::Constant},
    {"shared", Space::Shared},
    {"shared::cta", Space::Shared},
    {"shared::cluster", Space::ClusterShared},
    {"local", Space::Local},
    {"param", Space::Param},
    {"param::entry", Space::Param},
    {"param::func", Space::Param},
    {"reg", Space::Register},
};

}  // namespace

std::optional<Type> type_named(std::string_view name) {
  for (size_t i = 0; i < std::size(kTypes); ++i) {
    if (kTypes[i].name == name) return static_cast<Type>(i);
  }
  return std::nullopt;
}

std::optional<Space> space_named(std::string_view name) {
  for (const auto& [spelling, space] : kSpaces) {
    if (spelling == name) return space;
  }
  return std::nullopt;
}

uint32_t bytes_of(Type type) { return kTypes[static_cast<size_t>(type)].bytes; }

}  // namespace surefuse::sim

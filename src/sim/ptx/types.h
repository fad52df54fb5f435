// The types and state spaces that PTX declarations and instructions name.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace surefuse::sim {

// clang-format off
enum class Type : uint8_t {
  Pred,
  B1, B8, B16, B32, B64, B128,
  U8, U16, U32, U64,
  S8, S16, S32, S64,
  U16x2, S16x2,
  F16, F16x2, BF16, BF16x2, TF32, F32, F64,
  E4M3, E5M2, E4M3x2, E5M2x2,
};
// clang-format on

/// `Shared` is the executing block's own; `ClusterShared` is that of any block in its cluster.
enum class Space : uint8_t { Generic, Global, Constant, Shared, ClusterShared, Local, Param, Register };

std::optional<Type> type_named(std::string_view name);
std::optional<Space> space_named(std::string_view name);
uint32_t bytes_of(Type type);

inline bool is_bits(Type type) { return type >= Type::B8 && type <= Type::B64; }
inline bool is_unsigned(Type type) { return type >= Type::U8 && type <= Type::U64; }
inline bool is_signed(Type type) { return type >= Type::S8 && type <= Type::S64; }
inline bool is_integer(Type type) { return is_unsigned(type) || is_signed(type); }
inline bool is_half(Type type) { return type >= Type::F16 && type <= Type::BF16x2; }
inline bool is_float(Type type) { return type >= Type::F16; }

}  // namespace surefuse::sim

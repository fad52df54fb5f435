// The attention primitive. It carries its composition, which says what it means and serves where no kernel of
// its own does.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "graph/primitives.h"

namespace surefuse::graph {

/// `axes[0]` of an `Op::Attention`. With `axes[1]`, query i sees no key after key i.
///
/// Its tensors have five axes: the batch, the key heads, the query heads of each, and a matrix.
enum class AttentionPass : std::uint8_t {
  Forward,        // gives the result, and the log of each query's sum of exponentials
  QueryGradient,  // gives that
  KeyGradient,    // gives those of the keys and of the values
  ScoreGradient,  // gives that of the bias; it is always composed
  // Only the planner makes these two. They are `Forward` with its segments of keys on different SMs.
  Segments,  // gives for each segment the weighted values, the greatest score and the sum of the weights
  Merge,     // takes those three
};

inline AttentionPass pass_of(const Node& attention) { return static_cast<AttentionPass>(attention.axes[0]); }

/// In the order of the first four passes.
inline constexpr std::string_view kAttentionPasses[] = {"forward", "query_gradient", "key_gradient",
                                                        "score_gradient"};

/// The positions of its operands. One that a pass has no use for is a constant.
enum AttentionOperand : std::uint8_t {
  kQuery,  // [B, H, G, L, D]
  kKey,    // [B, H, 1, S, D]
  kValue,  // [B, H, 1, S, E]
  kScale,  // 0-d
  kCap,    // a constant; unless it is zero, a scaled score x becomes cap * tanh(x)
  // These broadcast to [B, H, G, L, S], and are never stored at that size.
  kMask,
  kBias,      // is added after that; minus infinity hides a key
  kKeep,      // multiplies the weights, as dropout does
  kGradient,  // of the result
  kLogSum,    // [B, H, G, L, 1], from the forward pass
  kDelta,     // the same shape: the sum of the result times its gradient
  // Only the planner adds these. For each query, or under `KeyGradient` each key:
  kFirstSeen,  // i32; past the end if it sees nothing
  kLastSeen,
  kSeesAllBetween,
  kOrigin,  // i32: the first key that any query sees, from which blocks of keys are counted
};

/// The operands, up to `kDelta`, must have the shapes above.
std::vector<Value> attention(AttentionPass pass, const std::vector<Value>& operands, bool is_causal);

/// A program whose inputs are the node's operands, and whose outputs are its results. The products in it that
/// allow TF32 are those whose left operand a kernel may round to the dtype of the queries.
Program compose_attention(const Program& program, const Node& attention);

}  // namespace surefuse::graph

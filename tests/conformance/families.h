// The instructions that are compared with a GPU, in families of forms.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace surefuse::conformance {

/// How far an approximate result may lie from the exact one: the largest of these.
struct Bound {
  double ulps = 0;
  double relative = 0;
  double absolute = 0;
};

struct Family {
  /// `<a|b>` stands for each choice in turn, and `&` for a bar within one. A lone opcode gets its operands in
  /// order. Otherwise the result is `d`, and the inputs are `x0` on; `p`, `t0` to `t3` (32 bits) and `w` to
  /// `w2` are spare; `slot` and `own` are addresses of the thread's own, in global and in shared memory.
  const char* pattern;
  /// The result's type, then the inputs'. `D` and `T` are the first and last type in the opcode. After a
  /// colon may come a range: `small`, `whole`, `unit` or `angle`.
  const char* types;
  /// Of all the results that an H200 gave, if they are exact.
  std::uint32_t digest = 0;
  Bound bound;
};

std::span<const Family> exact_families();
std::span<const Family> approximate_families();

}  // namespace surefuse::conformance

#include "reference/parallel.h"

#include <algorithm>

#include "support/integers.h"
#include "support/parallel.h"

namespace surefuse::reference {

void in_parallel(std::int64_t count, std::int64_t cost,
                 const std::function<void(std::int64_t, std::int64_t)>& work) {
  constexpr std::int64_t kElementsWorthAThread = 1 << 16;
  constexpr std::int64_t kMostPieces = 1024;
  if (count == 0) return;
  const std::int64_t least = ceil_quotient(kElementsWorthAThread, std::max<std::int64_t>(cost, 1));
  const std::int64_t piece = std::max(ceil_quotient(count, kMostPieces), least);
  run_in_parallel(ceil_quotient(count, piece),
                  [&](std::int64_t number) { work(number * piece, std::min((number + 1) * piece, count)); });
}

}  // namespace surefuse::reference

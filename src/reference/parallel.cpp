#include "reference/parallel.h"

#include <algorithm>
#include <future>
#include <thread>
#include <vector>

#include "support/integers.h"

namespace surefuse::reference {

void in_parallel(std::int64_t count, std::int64_t cost,
                 const std::function<void(std::int64_t, std::int64_t)>& work) {
  constexpr std::int64_t kElementsWorthAThread = 1 << 16;
  if (count == 0) return;
  const std::int64_t least = ceil_quotient(kElementsWorthAThread, std::max<std::int64_t>(cost, 1));
  if (count <= least) return work(0, count);

  const std::int64_t cores = std::max(std::thread::hardware_concurrency(), 1U);
  const std::int64_t piece = std::max(ceil_quotient(count, cores), least);
  std::vector<std::future<void>> others;
  for (std::int64_t begin = piece; begin < count; begin += piece) {
    others.push_back(
        std::async(std::launch::async | std::launch::deferred, work, begin, std::min(begin + piece, count)));
  }
  work(0, piece);
  for (std::future<void>& other : others) other.get();
}

}  // namespace surefuse::reference

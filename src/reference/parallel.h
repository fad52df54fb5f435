// Spreads a long loop over the machine's cores.
#pragma once

#include <cstdint>
#include <functional>

namespace surefuse::reference {

/// Calls `work(begin, end)` for pieces that cover [0, count), none of them empty. `cost` is the number of
/// elements behind each item. If several pieces throw, the caller gets the first one's exception.
void in_parallel(std::int64_t count, std::int64_t cost,
                 const std::function<void(std::int64_t, std::int64_t)>& work);

}  // namespace surefuse::reference

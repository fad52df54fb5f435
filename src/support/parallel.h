// Runs long, independent jobs, such as compilations, on threads of their own.
#pragma once

#include <cstddef>
#include <functional>

namespace surefuse {

/// Calls `job(i)` for each `i` below `count`, on the cores that other calls have left. If some throw,
/// the exception of the least `i` is passed on, so the error does not depend on timing. Each job has a
/// `ForkGuard`.
void run_in_parallel(std::size_t count, const std::function<void(std::size_t)>& job);

}  // namespace surefuse

// The job that this process is part of: the processes that one command started.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace surefuse {

/// This process's number, if `torchrun`, MPI or Slurm started several.
std::optional<std::uint64_t> rank_in_job();

/// When the job began, up to a clock tick late. An ancestor is taken to be part of it if it runs the same
/// program as its child, or was itself started with our value of `variable`. The present, if the system does
/// not say.
std::chrono::system_clock::time_point start_of_job(const char* variable);

}  // namespace surefuse

// Times work on a GPU without the host's share.
#pragma once

#include <functional>
#include <vector>

#include "backend/backend.h"
#include "backend/cuda/context.h"

namespace surefuse::backend::cuda {

/// As `Device::time`.
std::vector<double> time_graph(const Context& context, const std::function<void(Stream)>& work, int repeats);

}  // namespace surefuse::backend::cuda

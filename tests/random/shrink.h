#pragma once

#include <functional>

#include "random/generator.h"

namespace surefuse::test {

/// Takes away statements, commands, layouts and size for as long as the case stays valid and `fails`.
RandomCase shrink(RandomCase failing, const std::function<bool(const RandomCase&)>& fails);

}  // namespace surefuse::test

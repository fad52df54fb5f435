// The state of the stand-ins for CUDA's runtime and driver, and how each of their calls runs.
#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "intercept/observer.h"
#include "stand_ins/export.h"
#include "stand_ins/simulate/loader.h"
#include "stand_ins/simulate/queues.h"

namespace surefuse::intercept {

class StandIn {
 public:
  /// It is never destroyed, since a program calls CUDA from its own destructors.
  static StandIn& get();

  /// Runs one call, while other threads wait. Returns its error code, and reports an `InvalidCall`. An
  /// `Error` means that the program cannot be simulated, and ends it.
  static int serve(const char* name, const std::function<void(StandIn&)>& body);
  /// What `cudaGetLastError` returns to this thread.
  static int& last_error();

  /// A launch as work for a stream or a graph. It has been validated, and holds its arguments.
  Work launching(const void* function, Launch launch, void* const* arguments, void* const* extra = nullptr);
  void reset();

  const char* call() const { return call_; }

  const Log log{kSimulateLog};
  SimulatedGpu gpu;
  Queues queues{gpu};
  Loader loader{gpu.memory};

 private:
  StandIn();
  void tell(const std::string& subject, const Reporter::Told& told);
  static void finish();

  Observer observer_{gpu, log};
  std::recursive_mutex mutex_;
  const char* call_ = "";
  std::int64_t launches_ = 0;
};

/// Where a call puts a result.
template <class T>
T& out(T* result) {
  if (result == nullptr) refuse(abi::kInvalidValue, "a pointer that it needs is null");
  return *result;
}

}  // namespace surefuse::intercept

/// Defines an exported function, whose body has the stand-in as `s`.
#define SUREFUSE_CALL(name, parameters, ...)                                         \
  SUREFUSE_EXPORT int name parameters {                                              \
    return StandIn::serve(#name, [&]([[maybe_unused]] StandIn& s) { __VA_ARGS__; }); \
  }

/// For a call that the runtime and the driver have alike.
#define SUREFUSE_CALLS(runtime, driver, parameters, ...) \
  SUREFUSE_CALL(runtime, parameters, __VA_ARGS__)        \
  SUREFUSE_CALL(driver, parameters, __VA_ARGS__)

/// For a hint, which changes nothing that a program can see.
#define SUREFUSE_HINT(name) SUREFUSE_CALL(name, (), )

#define SUREFUSE_LIST(...) __VA_ARGS__

/// For a call that adds work to a graph. The parameters are those after the node's dependencies.
#define SUREFUSE_NODE(name, parameters, ...)                                                              \
  SUREFUSE_CALL(                                                                                          \
      name,                                                                                               \
      (void** node, void* graph, void* const* dependencies, std::size_t count, SUREFUSE_LIST parameters), \
      out(node) = s.queues.add_node(graph, {dependencies, count}, __VA_ARGS__))

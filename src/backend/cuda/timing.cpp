#include "backend/cuda/timing.h"

#include <memory>

namespace surefuse::backend::cuda {
namespace {

template <class Object>
using Owned = std::unique_ptr<Object, Result (*)(Object*)>;

template <class Object, class... Parameters, class... Arguments>
Owned<Object> create(const Driver& driver, Result (*make)(Object**, Parameters...),
                     Result (*destroy)(Object*), Arguments... arguments) {
  Object* object = nullptr;
  driver.check(make(&object, arguments...), "prepare for timing");
  return {object, destroy};
}

Owned<CUgraph_st> capture(const Driver& driver, CUstream_st* stream,
                          const std::function<void(Stream)>& work) {
  driver.check(driver.cuStreamBeginCapture(stream, kCaptureModeRelaxed), "capture a graph");
  CUgraph_st* graph = nullptr;
  try {
    work(stream);
  } catch (...) {
    if (driver.cuStreamEndCapture(stream, &graph) == kSuccess) driver.cuGraphDestroy(graph);
    throw;
  }
  driver.check(driver.cuStreamEndCapture(stream, &graph), "capture a graph");
  return {graph, driver.cuGraphDestroy};
}

}  // namespace

std::vector<double> time_graph(const Context& context, const std::function<void(Stream)>& work, int repeats) {
  const Driver& driver = context.driver;
  const CurrentContext current(context);
  driver.check(driver.cuCtxSynchronize(), "finish the work before timing");

  const auto stream = create(driver, driver.cuStreamCreate, driver.cuStreamDestroy, kStreamNonBlocking);
  const auto graph = capture(driver, stream.get(), work);
  const auto replay =
      create(driver, driver.cuGraphInstantiateWithFlags, driver.cuGraphExecDestroy, graph.get(), 0);
  std::vector<Owned<CUevent_st>> ends;
  for (int run = 0; run <= repeats; ++run) {
    ends.push_back(create(driver, driver.cuEventCreate, driver.cuEventDestroy, 0));
  }

  // All the runs are queued at once, so that the GPU does not wait for the host between them.
  for (const auto& end : ends) {
    driver.check(driver.cuGraphLaunch(replay.get(), stream.get()), "launch a graph");
    driver.check(driver.cuEventRecord(end.get(), stream.get()), "record an event");
  }
  driver.check(driver.cuStreamSynchronize(stream.get()), "finish the timed work");

  std::vector<double> times(repeats);
  for (int run = 0; run < repeats; ++run) {
    float milliseconds = 0;
    driver.check(driver.cuEventElapsedTime(&milliseconds, ends[run].get(), ends[run + 1].get()),
                 "read a time");
    times[run] = milliseconds / 1e3;
  }
  return times;
}

}  // namespace surefuse::backend::cuda

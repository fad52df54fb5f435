// Calls about streams, events and graphs.
#include <algorithm>

#include "stand_ins/simulate/runtime_abi.h"
#include "stand_ins/simulate/stand_in.h"
#include "support/error.h"

namespace surefuse::intercept {
namespace {

using std::size_t;

constexpr unsigned kEventKeepsNoTime = 2;

float milliseconds_between(StandIn& s, void* start, void* end) {
  const Queues::Event& first = s.queues.events.at(start);
  const Queues::Event& last = s.queues.events.at(end);
  if (!first.time || !last.time || !first.keeps_time || !last.keeps_time)
    refuse(abi::kInvalidHandle, "an event has not been recorded, or was created without timing");
  return std::chrono::duration<float, std::milli>(*last.time - *first.time).count();
}

/// The function may tell the host that the stream has come this far, so that counts as a wait.
Work calling(StandIn& s, Work function) {
  return [&s, function = std::move(function)] {
    s.gpu.streams.wait_on_host(s.gpu.streams.reached_by_current());
    s.queues.show_printed();
    function();
  };
}

Work calling(StandIn& s, abi::HostNode node) {
  if (node.function == nullptr) refuse(abi::kInvalidValue, "the function is null");
  return calling(s, [node] { node.function(node.data); });
}

/// The later parameters differ between versions, and are for a node's dependencies.
void describe_capture(void* capture, int& status, void** id, void** graph, const void* dependencies) {
  if (dependencies != nullptr)
    fail("the program asks for a capture's dependencies, which the simulator lacks");
  status = capture != nullptr;
  for (void** result : {id, graph}) {
    if (result != nullptr) *result = capture;
  }
}

void list_nodes(const Graph& graph, void** nodes, size_t& count) {
  if (nodes != nullptr) {
    for (size_t i = 0; i < count; ++i) nodes[i] = i < graph.nodes.size() ? graph.nodes[i].handle : nullptr;
  }
  count = nodes == nullptr ? graph.nodes.size() : std::min(count, graph.nodes.size());
}

void add_dependencies(StandIn& s, void* handle, void* const* from, void* const* to, size_t count) {
  Graph& graph = s.queues.graphs.at(handle);
  for (size_t i = 0; i < count; ++i)
    s.queues.node_in(graph, to[i])
        .dependencies.push_back(&s.queues.node_in(graph, from[i]) - graph.nodes.data());
}

void* instantiate(StandIn& s, void* handle) {
  const Graph& graph = s.queues.graphs.at(handle);
  graph.as_work();  // which refuses a cycle
  return s.queues.executables.add(graph);
}

/// A program tries this, and instantiates anew if it fails.
void update(Graph& executable, const Graph& graph, int& result) {
  constexpr int kTopologyChanged = 2;
  const bool is_alike = std::ranges::equal(executable.nodes, graph.nodes, {}, &Graph::Node::dependencies,
                                           &Graph::Node::dependencies);
  result = is_alike ? 0 : kTopologyChanged;
  if (!is_alike) throw CudaError{abi::kGraphUpdateFailed};
  for (size_t i = 0; i < graph.nodes.size(); ++i) executable.nodes[i].work = graph.nodes[i].work;
}

}  // namespace

SUREFUSE_CALL(cudaStreamCreate, (Stream * stream), out(stream) = s.queues.create(0, 0))
SUREFUSE_CALLS(cudaStreamCreateWithFlags, cuStreamCreate, (Stream * stream, unsigned flags),
               out(stream) = s.queues.create(flags, 0))
SUREFUSE_CALLS(cudaStreamCreateWithPriority, cuStreamCreateWithPriority,
               (Stream * stream, unsigned flags, int priority),
               out(stream) = s.queues.create(flags, priority))
SUREFUSE_CALLS(cudaStreamDestroy, cuStreamDestroy_v2, (Stream stream), s.queues.destroy(stream))
SUREFUSE_CALLS(cudaStreamGetFlags, cuStreamGetFlags, (Stream stream, unsigned* flags),
               out(flags) = s.queues.at(stream).flags)
SUREFUSE_CALLS(cudaStreamGetPriority, cuStreamGetPriority, (Stream stream, int* priority),
               out(priority) = s.queues.at(stream).priority)
SUREFUSE_CALLS(cudaStreamGetId, cuStreamGetId, (Stream stream, Stream* id), s.queues.at(stream),
               out(id) = stream)
SUREFUSE_CALLS(cudaStreamGetDevice, cuStreamGetDevice, (Stream stream, int* ordinal), s.queues.at(stream),
               out(ordinal) = 0)
SUREFUSE_CALLS(cudaStreamSynchronize, cuStreamSynchronize, (Stream stream), s.queues.finish(stream))
SUREFUSE_CALLS(cudaStreamQuery, cuStreamQuery, (Stream stream), s.queues.finish(stream))
SUREFUSE_CALLS(cudaStreamWaitEvent, cuStreamWaitEvent, (Stream stream, void* event),
               s.queues.wait(stream, event))
SUREFUSE_CALLS(cudaLaunchHostFunc, cuLaunchHostFunc, (Stream stream, void (*function)(void*), void* data),
               s.queues.submit(stream, calling(s, abi::HostNode{function, data})))
SUREFUSE_CALLS(cudaStreamAddCallback, cuStreamAddCallback,
               (Stream stream, void (*function)(Stream, int, void*), void* data),
               s.queues.submit(stream, calling(s, [=] { function(stream, abi::kSuccess, data); })))
SUREFUSE_HINT(cudaStreamSetAttribute)
SUREFUSE_HINT(cuStreamSetAttribute)

SUREFUSE_CALL(cudaEventCreate, (void** event), out(event) = s.queues.events.add({}))
SUREFUSE_CALLS(cudaEventCreateWithFlags, cuEventCreate, (void** event, unsigned flags),
               out(event) = s.queues.events.add({(flags & kEventKeepsNoTime) == 0}))
SUREFUSE_CALLS(cudaEventDestroy, cuEventDestroy_v2, (void* event), s.queues.events.erase(event))
SUREFUSE_CALLS(cudaEventRecord, cuEventRecord, (void* event, Stream stream), s.queues.record(event, stream))
SUREFUSE_CALLS(cudaEventRecordWithFlags, cuEventRecordWithFlags, (void* event, Stream stream),
               s.queues.record(event, stream))
SUREFUSE_CALLS(cudaEventSynchronize, cuEventSynchronize, (void* event), s.queues.finish_event(event))
SUREFUSE_CALLS(cudaEventQuery, cuEventQuery, (void* event), s.queues.finish_event(event))
SUREFUSE_CALLS(cudaEventElapsedTime, cuEventElapsedTime, (float* time, void* start, void* end),
               out(time) = milliseconds_between(s, start, end))
SUREFUSE_CALLS(cudaEventElapsedTime_v2, cuEventElapsedTime_v2, (float* time, void* start, void* end),
               out(time) = milliseconds_between(s, start, end))

SUREFUSE_CALLS(cudaStreamBeginCapture, cuStreamBeginCapture_v2, (Stream stream),
               s.queues.begin_capture(stream))
SUREFUSE_CALLS(cudaStreamEndCapture, cuStreamEndCapture, (Stream stream, void** graph),
               out(graph) = s.queues.end_capture(stream))
SUREFUSE_CALLS(cudaStreamIsCapturing, cuStreamIsCapturing, (Stream stream, int* status),
               out(status) = s.queues.at(stream).capture != nullptr)
SUREFUSE_CALLS(cudaStreamGetCaptureInfo, cudaStreamGetCaptureInfo_v2,
               (Stream stream, int* status, void** id, void** graph, const void* dependencies),
               describe_capture(s.queues.at(stream).capture, out(status), id, graph, dependencies))
SUREFUSE_HINT(cudaThreadExchangeStreamCaptureMode)
SUREFUSE_HINT(cuThreadExchangeStreamCaptureMode)

SUREFUSE_CALLS(cudaGraphCreate, cuGraphCreate, (void** graph), out(graph) = s.queues.graphs.add({}))
SUREFUSE_CALLS(cudaGraphClone, cuGraphClone, (void** clone, void* graph),
               out(clone) = s.queues.graphs.add(s.queues.graphs.at(graph)))
SUREFUSE_CALLS(cudaGraphDestroy, cuGraphDestroy, (void* graph), s.queues.graphs.erase(graph))
SUREFUSE_CALLS(cudaGraphGetNodes, cuGraphGetNodes, (void* graph, void** nodes, size_t* count),
               list_nodes(s.queues.graphs.at(graph), nodes, out(count)))
SUREFUSE_CALLS(cudaGraphAddEmptyNode, cuGraphAddEmptyNode,
               (void** node, void* graph, void* const* dependencies, size_t count),
               out(node) = s.queues.add_node(graph, {dependencies, count}, [] {}))
SUREFUSE_NODE(cudaGraphAddHostNode, (const abi::HostNode* host), calling(s, out(host)))
SUREFUSE_NODE(cuGraphAddHostNode, (const abi::HostNode* host), calling(s, out(host)))
SUREFUSE_NODE(cudaGraphAddChildGraphNode, (void* child), s.queues.graphs.at(child).as_work())

// CUDA 13 gave this call another parameter under its old name, and programs of CUDA 12 ask for the old one.
SUREFUSE_CALLS(cudaGraphAddDependencies_v2, cuGraphAddDependencies_v2,
               (void* graph, void* const* from, void* const* to, const void*, size_t count),
               add_dependencies(s, graph, from, to, count))
SUREFUSE_CALL(cuGraphAddDependencies, (void* graph, void* const* from, void* const* to, size_t count),
              add_dependencies(s, graph, from, to, count))
asm(".symver cuGraphAddDependencies, cudaGraphAddDependencies@libcudart.so.12");
asm(".symver cudaGraphAddDependencies_v2, cudaGraphAddDependencies@@libcudart.so.13");

SUREFUSE_CALLS(cudaGraphInstantiate, cuGraphInstantiate_v2, (void** executable, void* graph),
               out(executable) = instantiate(s, graph))
SUREFUSE_CALLS(cudaGraphInstantiateWithFlags, cuGraphInstantiateWithFlags, (void** executable, void* graph),
               out(executable) = instantiate(s, graph))
SUREFUSE_CALLS(cudaGraphExecUpdate, cuGraphExecUpdate_v2, (void* executable, void* graph, int* result),
               update(s.queues.executables.at(executable), s.queues.graphs.at(graph), out(result)))
SUREFUSE_CALLS(cudaGraphLaunch, cuGraphLaunch, (void* executable, Stream stream),
               s.queues.submit(stream, s.queues.executables.at(executable).as_work()))
SUREFUSE_CALLS(cudaGraphExecDestroy, cuGraphExecDestroy, (void* executable),
               s.queues.executables.erase(executable))
SUREFUSE_HINT(cudaGraphUpload)
SUREFUSE_HINT(cuGraphUpload)

}  // namespace surefuse::intercept

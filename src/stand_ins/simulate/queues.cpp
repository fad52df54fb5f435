#include "stand_ins/simulate/queues.h"

#include <cstdio>
#include <functional>
#include <queue>

#include "backend/cuda/driver.h"

namespace surefuse::intercept {

Work Graph::as_work() const {
  std::vector<std::size_t> waiting(nodes.size());
  std::vector<std::vector<std::size_t>> dependents(nodes.size());
  std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    waiting[i] = nodes[i].dependencies.size();
    for (const std::size_t earlier : nodes[i].dependencies) dependents[earlier].push_back(i);
    if (waiting[i] == 0) ready.push(i);
  }
  std::vector<Work> order;
  while (!ready.empty()) {
    const std::size_t next = ready.top();
    ready.pop();
    order.push_back(nodes[next].work);
    for (const std::size_t later : dependents[next]) {
      if (--waiting[later] == 0) ready.push(later);
    }
  }
  if (order.size() != nodes.size()) refuse(abi::kInvalidValue, "the graph has a cycle");
  return [order = std::move(order)] {
    for (const Work& work : order) work();
  };
}

Stream Queues::create(unsigned flags, int priority) {
  return queues_.add(
      {gpu_.streams.create((flags & backend::cuda::kStreamNonBlocking) == 0), flags, priority});
}

void Queues::destroy(Stream stream) {
  gpu_.streams.destroy(queues_.at(stream).id);
  queues_.erase(stream);
}

Queues::Queue& Queues::at(Stream stream) {
  const auto number = reinterpret_cast<std::uintptr_t>(stream);
  if (number <= abi::kLegacyStream) return legacy_;
  if (number != abi::kPerThreadStream) return queues_.at(stream);
  thread_local Stream own = create(0, 0);
  return queues_.at(own);
}

void Queues::submit(Stream stream, Work work) {
  const Queue& queue = at(stream);
  if (queue.capture != nullptr) {
    const std::vector<Graph::Node>& earlier = graphs.at(queue.capture).nodes;
    std::vector<void*> last;
    if (!earlier.empty()) last.push_back(earlier.back().handle);
    add_node(queue.capture, last, std::move(work));
  } else if (gpu_.failure == 0) {
    gpu_.streams.begin_work(queue.id);
    work();
  }
}

void Queues::record(void* handle, Stream stream) {
  Event& event = events.at(handle);
  const Queue& queue = at(stream);
  event = {event.keeps_time, gpu_.streams.reached(queue.id), std::chrono::steady_clock::now(), queue.capture};
}

void Queues::wait(Stream stream, void* handle) {
  const Event& event = events.at(handle);
  Queue& queue = at(stream);
  if (event.capture != nullptr) {
    queue.capture = event.capture;
  } else {
    gpu_.streams.wait(queue.id, event.clock);
  }
}

void Queues::show_printed() {
  std::fwrite(gpu_.printed.data(), 1, gpu_.printed.size(), stdout);
  gpu_.printed.clear();
}

void Queues::finish_until(const Streams::Clock& clock) {
  gpu_.streams.wait_on_host(clock);
  show_printed();
  has_seen_failure = gpu_.failure != 0;
  gpu_.synchronize(nullptr);
}

void Queues::finish(Stream stream) {
  const Queue& queue = at(stream);
  if (queue.capture != nullptr)
    refuse(abi::kCaptureUnsupported, "the host cannot wait for a stream that is being captured");
  finish_until(gpu_.streams.reached(queue.id));
}

void Queues::finish_event(void* event) { finish_until(events.at(event).clock); }

void Queues::finish_all() { finish_until(gpu_.streams.all()); }

void Queues::begin_capture(Stream stream) {
  Queue& queue = at(stream);
  if (queue.capture != nullptr) refuse(abi::kIllegalState, "the stream is being captured already");
  queue.capture = graphs.add({});
}

void* Queues::end_capture(Stream stream) {
  void* graph = at(stream).capture;
  if (graph == nullptr) refuse(abi::kIllegalState, "the stream is not being captured");
  const auto leave = [&](auto& member) {
    if (member.capture == graph) member.capture = nullptr;
  };
  leave(legacy_);
  for (auto& [handle, queue] : queues_) leave(queue);
  for (auto& [handle, event] : events) leave(event);
  return graph;
}

Graph::Node& Queues::node_in(Graph& graph, const void* node) {
  const std::size_t index = nodes.at(node).index;
  if (index >= graph.nodes.size() || graph.nodes[index].handle != node)
    refuse(abi::kInvalidValue, "the node is of another graph");
  return graph.nodes[index];
}

void* Queues::add_node(void* handle, std::span<void* const> dependencies, Work work) {
  Graph& graph = graphs.at(handle);
  Graph::Node node{std::move(work)};
  for (const void* earlier : dependencies)
    node.dependencies.push_back(&node_in(graph, earlier) - graph.nodes.data());
  node.handle = nodes.add({handle, graph.nodes.size()});
  return graph.nodes.emplace_back(std::move(node)).handle;
}

}  // namespace surefuse::intercept

// A simulated program's streams, events and graphs.
#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <vector>

#include "intercept/simulated/invalid_call.h"
#include "intercept/simulated/simulated_gpu.h"

namespace surefuse::intercept {

using Work = std::function<void()>;

struct Graph {
  struct Node {
    Work work;
    std::vector<std::size_t> dependencies;
    void* handle = nullptr;
  };
  std::vector<Node> nodes;

  /// Runs the nodes one after another, each after those that it depends on.
  Work as_work() const;
};

class Queues {
 public:
  struct Queue {
    Streams::Id id = Streams::kLegacy;
    unsigned flags = 0;
    int priority = 0;
    void* capture = nullptr;  // the graph that its work goes into
  };
  struct Event {
    bool keeps_time = true;
    Streams::Clock clock;
    std::optional<std::chrono::steady_clock::time_point> time;
    void* capture = nullptr;
  };
  struct NodePlace {
    void* graph;
    std::size_t index;
  };

  explicit Queues(SimulatedGpu& gpu) : gpu_(gpu) {}

  Stream create(unsigned flags, int priority);
  void destroy(Stream stream);
  Queue& at(Stream stream);

  /// Does the work now, unless the stream is being captured.
  void submit(Stream stream, Work work);
  void record(void* event, Stream stream);
  void wait(Stream stream, void* event);

  // The host waits, which shows what kernels have printed, and throws if one has failed.
  void finish(Stream stream);
  void finish_event(void* event);
  void finish_all();
  /// Without throwing.
  void show_printed();

  void begin_capture(Stream stream);
  void* end_capture(Stream stream);
  void* add_node(void* graph, std::span<void* const> dependencies, Work work);
  /// Throws an `InvalidCall` unless the node is of that graph, or of the one that it was made from.
  Graph::Node& node_in(Graph& graph, const void* node);

  Handles<Event> events{"event"};
  Handles<Graph> graphs{"graph"};
  Handles<Graph> executables{"executable graph"};
  Handles<NodePlace> nodes{"node"};
  /// Whether the host has been told of a kernel's failure. Every call then returns it.
  bool has_seen_failure = false;

 private:
  void finish_until(const Streams::Clock& clock);

  SimulatedGpu& gpu_;
  Queue legacy_;
  Handles<Queue> queues_{"stream"};
};

}  // namespace surefuse::intercept

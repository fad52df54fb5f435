// Times work on a GPU without the host's share, through the calls that CUDA and HIP have in common.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "backend/backend.h"

namespace surefuse::backend {

/// `Api::check` turns a call's result into an `Error`.
template <class Api, class Queue, class Graph, class Replay, class Event>
struct GraphTimer {
  template <class Object>
  using Owned = std::unique_ptr<Object, int (*)(Object*)>;

  template <class Object, class... Parameters>
  struct Factory {
    int (*create)(Object**, Parameters...);
    int (*destroy)(Object*);
  };

  const Api& api;
  unsigned non_blocking;  // a stream's flag
  int relaxed;            // a capture's mode
  int (*finish_all)();
  Factory<Queue, unsigned> streams;
  int (*finish)(Queue*);
  int (*begin_capture)(Queue*, int);
  int (*end_capture)(Queue*, Graph**);
  int (*destroy_graph)(Graph*);
  Factory<Replay, Graph*, unsigned long long> replays;
  int (*launch)(Replay*, Queue*);
  Factory<Event, unsigned> events;
  int (*record)(Event*, Queue*);
  int (*elapsed)(float*, Event*, Event*);

  /// As `Device::time`.
  std::vector<double> time(const std::function<void(Stream)>& work, int repeats) const {
    api.check(finish_all(), "finish the work before timing");
    const Owned<Queue> stream = create(streams, non_blocking);
    const Owned<Graph> graph = capture(stream.get(), work);
    const Owned<Replay> replay = create(replays, graph.get(), 0);
    std::vector<Owned<Event>> ends;
    for (int run = 0; run <= repeats; ++run) ends.push_back(create(events, 0));

    // All the runs are queued at once, so that the GPU does not wait for the host between them.
    for (const Owned<Event>& end : ends) {
      api.check(launch(replay.get(), stream.get()), "launch a graph");
      api.check(record(end.get(), stream.get()), "record an event");
    }
    api.check(finish(stream.get()), "finish the timed work");

    std::vector<double> times(repeats);
    for (int run = 0; run < repeats; ++run) {
      float milliseconds = 0;
      api.check(elapsed(&milliseconds, ends[run].get(), ends[run + 1].get()), "read a time");
      times[run] = milliseconds / 1e3;
    }
    return times;
  }

 private:
  template <class Object, class... Parameters, class... Arguments>
  Owned<Object> create(const Factory<Object, Parameters...>& factory, Arguments... arguments) const {
    Object* object = nullptr;
    api.check(factory.create(&object, arguments...), "prepare for timing");
    return {object, factory.destroy};
  }

  Owned<Graph> capture(Queue* stream, const std::function<void(Stream)>& work) const {
    api.check(begin_capture(stream, relaxed), "capture a graph");
    Graph* graph = nullptr;
    try {
      work(stream);
    } catch (...) {
      if (end_capture(stream, &graph) == 0) destroy_graph(graph);
      throw;
    }
    api.check(end_capture(stream, &graph), "capture a graph");
    return {graph, destroy_graph};
  }
};

}  // namespace surefuse::backend

// Puts tasks together into kernels. Each task joins the kernel that saves the most traffic: one that computes
// what it reads or, failing that, one that reads the same data. To do so it may move ahead of opaque steps.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "fuse/space.h"
#include "fuse/task.h"

namespace surefuse::fuse {

/// The reductions of a kernel that run over the same axes.
struct Sweep {
  Axes axes;
  plan::Order order;  // if it is fixed, so is the order of `axes`
  bool is_inner = false;
  bool is_scan = false;
  bool is_split = false;
  int count = 1;
};

struct Member {
  int task = 0;
  Embedding embedding;
  bool is_split = false;
};

/// The tasks of one kernel.
struct TaskGroup {
  Space space;
  std::vector<Member> members;
  std::vector<Sweep> sweeps;        // at most two: along the rows, and down the columns
  Axes nested;                      // along which the results of a few rows are reduced again
  std::map<ValueId, Axes> layouts;  // of the values that are computed here, or read one for one
  std::set<ValueId> arguments;
  std::set<ValueId> late;  // values that exist only once every block has finished
  int node_count = 0;
  int code_size = 0;
  int gap = 0;
  int phase = 0;
  std::string cut_reason;
};

/// In an order in which they can run.
std::vector<TaskGroup> partition(const Context& context, const Tasks& tasks);

}  // namespace surefuse::fuse

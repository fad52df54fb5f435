// A program with opaque steps, compiled for one signature, and one run of it. Python does the steps: each
// call of `GraphRun::advance` takes what the last step gave, launches a gap's kernels, and returns what the
// next needs.
#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/executable.h"
#include "runtime/tape.h"
#include "views.h"

namespace surefuse::python {

struct GraphPlan {
  struct Input {
    int position = -1;  // among the graph's arguments; none for what a step gives
    std::optional<Buffer>
        foreseen;  // for what a step gives: all but its address, of which only alignment counts
    bool overlaps_itself = false;
  };
  struct Memory {
    nb::object allocate;  // None for a temporary that the device allocates
    nb::object adopt;     // for an output: makes it in the memory of another tensor
    std::size_t bytes = 0;
  };
  struct Launch {
    std::string name;
    std::int64_t bytes = 0;  // of its arguments
    bool is_long = false;    // it keeps the calling thread long enough to let go of the GIL
    std::vector<std::pair<graph::Fault, std::string>> sites;
  };

  std::shared_ptr<runtime::Executable> executable;
  runtime::LaunchPlan kernels;
  runtime::Tape tape;
  std::vector<Input> inputs;
  std::vector<std::vector<std::size_t>> results;  // by step: the inputs that it gives
  std::vector<Memory> memories;                   // by slot
  std::vector<Launch> launches;
  nb::object conform;  // given a step's result and its input's number, gives a copy with the foreseen layout
  std::optional<dlpack::Device> gpu;
};

class GraphRun {
 public:
  /// Unless it is None, `profile` makes a context manager from a kernel's name.
  GraphRun(std::shared_ptr<const GraphPlan> plan, nb::object profile);

  void bind(std::size_t input, nb::handle object, View view);
  void bind(std::size_t input, const Argument& number);

  /// Gives None for no output, or the one, or a tuple.
  nb::object advance(const nb::args& results);

  /// Over all runs of the process.
  static inline std::int64_t launch_count = 0;

 private:
  struct Tensor {
    nb::object owner;
    nb::object original;  // if the owner is a copy that stands in for it
  };

  bool is_on_device(const View& view) const;
  void take_result(std::size_t input, nb::handle object);
  void allocate(std::size_t slot);
  void launch(std::size_t number, void* stream) const;
  void launch_naming_faults(std::size_t number, void* stream) const;

  std::shared_ptr<const GraphPlan> plan_;
  nb::object profile_;
  std::vector<runtime::Slot> slots_;
  std::vector<Tensor> tensors_;
  std::size_t gap_ = 0;
};

}  // namespace surefuse::python

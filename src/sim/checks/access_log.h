// Records which bytes of each buffer a block touched, for reports.
#pragma once

#include <map>
#include <vector>

#include "sim/access.h"
#include "sim/simulator.h"

namespace surefuse::sim {

class AccessLog {
 public:
  struct Ranges {
    std::vector<AccessRange> items;
    size_t merged_size = 0;

    void add(const AccessRange& range);
    void merge();
  };

  void add(size_t buffer, Action action, const AccessRange& range);
  void move_to(std::vector<BlockAccesses>& accesses, Dim3 block);

 private:
  struct Traffic {
    Ranges reads;
    Ranges writes;
  };

  std::map<size_t, Traffic> buffers_;
};

}  // namespace surefuse::sim

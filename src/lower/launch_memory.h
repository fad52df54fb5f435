// Which memory each launch touches, for the passes that reorder or combine launches.
#pragma once

#include <map>
#include <vector>

#include "lower/lower_program.h"

namespace surefuse::lower {

class LaunchMemory {
 public:
  LaunchMemory(const LoweredProgram& program, const fuse::Call& call);

  struct Access {
    fuse::Storage memory;  // one name for all tensors that may overlap
    bool writes = false;
  };
  std::vector<Access> accesses_of(const Launch& launch) const;

  bool are_independent(const Launch& a, const Launch& b) const;

 private:
  fuse::Storage memory_of(fuse::Storage storage) const;
  void unite(fuse::Storage a, fuse::Storage b);

  std::map<fuse::Storage, fuse::Storage> shares_;
};

}  // namespace surefuse::lower

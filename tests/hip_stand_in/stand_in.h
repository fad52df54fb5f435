// A library that stands in for the HIP runtime: two pretend GPUs whose memory is the host's. It records
// calls, and refuses those that the real one would.
#pragma once

#include <cstddef>
#include <set>
#include <string>
#include <vector>

namespace surefuse::test {

struct StandIn {
  // What it pretends.
  int gpus = 2;
  std::string architecture = "gfx942:sramecc+:xnack-";
  int shared_bytes = 64 << 10;
  int wave_size = 64;
  bool has_pools = true;
  std::string failing;  // the function that returns an error

  struct Launch {
    std::string kernel;
    int gpu = 0;
    std::vector<unsigned> geometry;  // grid, block, shared bytes
    void* stream = nullptr;
    std::vector<std::byte> parameters;
    bool captured = false;
  };

  // What it has seen.
  int current_gpu = 0;
  int last_error = 0;
  void* capturing = nullptr;  // the stream
  std::vector<std::string> calls;
  std::vector<const char*> loaded;  // each module's code
  std::vector<Launch> launches;
  std::set<void*> alive;  // memory, pools, streams, graphs and events
};

}  // namespace surefuse::test

extern "C" surefuse::test::StandIn* stand_in_state();

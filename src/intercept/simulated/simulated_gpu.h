// A GPU whose kernels run in the simulator, with all checks on, on memory that lasts as long as the program.
#pragma once

#include <string>

#include "intercept/gpu.h"
#include "intercept/simulated/memory.h"
#include "intercept/simulated/reporter.h"
#include "intercept/simulated/streams.h"

namespace surefuse::intercept {

/// Work runs at once, as part of what `streams` began last.
class SimulatedGpu final : public Gpu {
 public:
  explicit SimulatedGpu(Reporter listener) : reporter(std::move(listener)) {}

  Memory memory{*this};
  Streams streams;
  Reporter reporter;
  /// What kernels have printed, until someone takes it.
  std::string printed;
  /// The code of a kernel's failure, after which nothing runs; or else 0.
  int failure = 0;
  /// For messages: "launch 3".
  std::string launch_name = "the launch";

  void release(Allocation& allocation);
  /// For when all the memory counts as output: reports the undefined values that kernels have stored.
  void report_taints();
  /// It is unwritten.
  Address create_array(const Image& image);

  bool is_simulated() const override { return true; }
  int capability() override;
  std::unique_ptr<Module> load(Code code) override;
  void launch(const Launch& launch) override;
  void synchronize(Stream stream) override;
  std::optional<Range> allocation_at(Address address) override;
  Address allocate(std::uint64_t size, Stream stream) override;
  void release(Address address, Stream stream) override;
  void copy(Address to, Range from, Stream stream) override;
  void upload(Address to, std::string_view bytes) override;
  std::string download(Range from) override;
  Address create_array(const Image& image, std::string_view texels) override;
  std::string download_array(const Image& image, Address array) override;
  std::uint64_t create_texture(const Texture& texture) override;
  sim::EncodedTensorMap encode(const files::TiledMap& map, Address address) override;

 private:
  std::string describe(const Launch& launch);
  void add_footprints(const Launch& launch, sim::Outcome& outcome);
  void release_heap(sim::Outcome& outcome);

  std::uint32_t texture_count_ = 0;
};

}  // namespace surefuse::intercept

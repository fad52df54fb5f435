#include "runtime/observe/observed_kernel.h"

#include "emit/emit.h"
#include "runtime/observe/capture.h"
#include "runtime/observe/dump_writer.h"
#include "runtime/observe/trace.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/format.h"
#include "support/messages.h"

namespace surefuse::runtime {
namespace {

class ObservedKernel final : public backend::Kernel {
 public:
  ObservedKernel(std::unique_ptr<backend::Kernel> kernel, const Observers& observers,
                 const GeneratedKernel& generated, const std::optional<std::string>& replacement,
                 backend::Device& device)
      : kernel_(std::move(kernel)),
        generated_(generated),
        device_(device),
        extension_(emit::file_extension(device.target())),
        is_dumped_(observers.dump_folder &&
                   generated.entry.name.find(observers.dump_filter) != std::string::npos),
        trace_folder_(observers.trace_folder) {
    if (observers.dump_folder) dump_folder_ = DumpWriter::open(*observers.dump_folder)->root();
    if (!trace_folder_) return;
    traced_code_ = replacement ? add_code_to_trace(*trace_folder_, read_file(*replacement),
                                                   replacement->substr(replacement->rfind('.')))
                               : add_code_to_trace(*trace_folder_, generated.source, extension_);
  }

  void launch(const backend::Launch& launch) const override {
    if (device_.is_capturing(launch.stream)) {
      warn_once("launches that are captured in a graph are neither dumped nor compared");
      return kernel_->launch(launch);
    }
    const std::shared_ptr<DumpWriter> dump = dump_folder_ ? DumpWriter::open(*dump_folder_) : nullptr;
    const std::int64_t number = dump ? dump->take_number() : 0;
    if (!is_dumped_ && !trace_folder_) return kernel_->launch(launch);

    CapturedLaunch captured = capture_launch(device_, *kernel_, generated_, launch);
    captured.description.number = number;
    if (is_dumped_) {
      const auto views = [](const std::vector<std::string>& all) {
        return std::vector<std::string_view>(all.begin(), all.end());
      };
      const NewFile source{captured.description.source_stem() + extension_, generated_.source};
      dump->write(captured.description, views(captured.contents), views(captured.earlier_contents),
                  {&source, 1});
    }
    if (trace_folder_) add_launch_to_trace(*trace_folder_, captured, traced_code_);
  }

  void add_fault_site(const std::string& site) const override { kernel_->add_fault_site(site); }

 private:
  std::unique_ptr<backend::Kernel> kernel_;
  const GeneratedKernel& generated_;
  backend::Device& device_;
  std::string extension_;
  std::optional<std::string> dump_folder_;
  bool is_dumped_;
  std::optional<std::string> trace_folder_;
  std::string traced_code_;
};

}  // namespace

Observers Observers::from_environment() {
  return {environment_variable("SUREFUSE_DUMP_DIR"),
          environment_variable("SUREFUSE_DUMP_FILTER").value_or(""), environment_variable(kTraceVariable)};
}

std::unique_ptr<backend::Kernel> observe(std::unique_ptr<backend::Kernel> kernel, const Observers& observers,
                                         const GeneratedKernel& generated,
                                         const std::optional<std::string>& replacement,
                                         backend::Device& device) {
  if (!observers.any()) return kernel;
  return std::make_unique<ObservedKernel>(std::move(kernel), observers, generated, replacement, device);
}

}  // namespace surefuse::runtime

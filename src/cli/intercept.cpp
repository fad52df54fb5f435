// `surefuse simulate` and `surefuse capture`
#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <filesystem>

#include "backend/cuda/driver.h"
#include "backend/library.h"
#include "check/waiver.h"
#include "cli/interrupt.h"
#include "cli/options.h"
#include "cli/report.h"
#include "files/json.h"
#include "intercept/log.h"
#include "runtime/observe/dump_writer.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/process.h"

namespace surefuse::cli {
namespace {

namespace fs = std::filesystem;
using files::Json;

std::string find_stand_in(std::string_view command) {
  const fs::path own = fs::read_symlink("/proc/self/exe").parent_path();
  const std::string name = formatted("libexec/surefuse/libsurefuse_{}.so", command);
  for (const fs::path& folder : {own, own.parent_path()}) {
    if (is_file(folder / name)) return folder / name;
  }
  fail("'{}' is missing; install Surefuse again", (own.parent_path() / name).string());
}

std::string find_driver() {
  void* library = dlopen(backend::cuda::kDriverLibrary, RTLD_LAZY);
  const link_map* object = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, &object) != 0) {
    fail("the NVIDIA driver is missing ({}); 'surefuse simulate' runs a program without a GPU",
         backend::loader_error());
  }
  return fs::absolute(object->l_name);
}

/// A folder where a stand-in has the names of CUDA's libraries, and the variables that lead there.
class Stage {
 public:
  Stage(std::string_view command, const char* log_variable, std::initializer_list<const char*> names) {
    if (folder_.find_first_of(" :;$") != std::string::npos)
      fail(
          "the loader cannot take a library from '{}'; set TMPDIR to a folder without a space, ':', ';' or "
          "'$'",
          folder_);
    for (const char* name : names) link(name, find_stand_in(command));
    write_file(log(), "");
    variables_.push_back(formatted("{}={}", log_variable, log()));
    // Only a preloaded library wins over a path that the program has built in.
    put_first("LD_PRELOAD", formatted("{}/{}", folder_, backend::cuda::kDriverLibrary));
    put_first("LD_LIBRARY_PATH", folder_);
    put_first("ASAN_OPTIONS", "verify_asan_link_order=0");
    // The program may change its directory.
    for (const char* name : {"SUREFUSE_DUMP_DIR", "SUREFUSE_NATIVE_DIR"}) {
      if (const auto folder = environment_variable(name)) set(name, fs::absolute(*folder));
    }
  }

  void link(const char* name, const std::string& target) const {
    fs::create_symlink(target, formatted("{}/{}", folder_, name));
  }
  void set(const char* name, const std::string& value) {
    variables_.push_back(formatted("{}={}", name, value));
  }

  std::pair<ProcessResult, intercept::Summary> run(const std::vector<std::string>& command) const {
    const ProcessResult result = run_attached(command, variables_, pass_interrupts_to);
    pass_interrupts_to(0);
    intercept::Summary summary = intercept::read_log(log());
    for (const std::string& folder : summary.dump_folders) runtime::remove_unfinished_launch(folder);
    die_if_interrupted_by(result.signal);
    return {result, std::move(summary)};
  }

 private:
  std::string log() const { return folder_ + "/log"; }

  void put_first(const char* name, const std::string& entry) {
    const std::optional<std::string> others = environment_variable(name);
    set(name, others ? formatted("{}:{}", entry, *others) : entry);
  }

  TemporaryFolder temporary_;
  std::string folder_ = fs::absolute(temporary_.path());
  std::vector<std::string> variables_;
};

void check_request(const Options& options, std::string_view command) {
  if (options.words.empty()) fail("no command to run was given, as in: surefuse {} -- ./program", command);
  if (const auto folder = environment_variable("SUREFUSE_NATIVE_DIR"); folder && !is_folder(*folder))
    fail("SUREFUSE_NATIVE_DIR names '{}', which is not a folder", *folder);
}

std::string launches(std::int64_t count) { return formatted("{} launch{}", count, count == 1 ? "" : "es"); }

/// `verdict` is the last line for a run in which nothing went wrong but findings.
Status conclude(const Options& options, const Console& console, const ProcessResult& result,
                const intercept::Summary& summary, const std::string& verdict) {
  const bool has_findings = std::ranges::any_of(summary.findings, [](const Json& finding) {
    return !files::as_bool(files::member(finding, "allowed"));
  });
  if (options.json) {
    Json report = empty_report();
    report["status"] = result.status;
    report["launches"] = summary.launches;
    report["dumped"] = summary.dumped;
    report["findings"] = summary.findings;
    report["errors"] = summary.errors;
    console.out(files::indented(report));
  }
  if (!summary.errors.empty()) return Status::Trouble;
  if (result.status != 0)
    console.err(formatted("surefuse: {}the program ended with {}\n",
                          has_findings ? "" : "error: ", describe_ending(result)));
  if (!verdict.empty() && (has_findings || result.status == 0))
    console.err(formatted("surefuse: {}\n", verdict));
  return has_findings ? Status::Difference : result.status != 0 ? Status::Trouble : Status::Success;
}

std::string verdict_of_simulation(const intercept::Summary& summary) {
  if (!summary.used_cuda) return "warning: the program made no call to CUDA, so nothing was checked";
  const auto allowed = std::ranges::count_if(summary.findings, [](const Json& finding) {
    return files::as_bool(files::member(finding, "allowed"));
  });
  const std::int64_t others = std::ssize(summary.findings) - allowed;
  return formatted("{}{}{}", summary.launches == 0 && others > 0 ? "" : launches(summary.launches) + ", ",
                   others == 0 ? "no findings" : counted(others, "finding"),
                   allowed == 0 ? "" : formatted(" ({} allowed)", allowed));
}

}  // namespace

Status simulate(const Options& options, const Console& console) {
  check_request(options, "simulate");
  for (const std::string& waiver : options.check.allowed) check::parse_waiver(waiver);
  Stage stage("simulate", intercept::kSimulateLog,
              {"libcuda.so", "libcuda.so.1", "libcudart.so", "libcudart.so.12", "libcudart.so.13"});
  stage.set(intercept::kAllowedFindings, join(options.check.allowed, "\n"));
  const auto [result, summary] = stage.run(options.words);
  return conclude(options, console, result, summary, verdict_of_simulation(summary));
}

Status capture(const Options& options, const Console& console) {
  check_request(options, "capture");
  Stage stage("capture", intercept::kCaptureLog, {"libcuda.so", "libcuda.so.1"});
  stage.link(intercept::kRealDriver, find_driver());
  const auto [result, summary] = stage.run(options.words);
  const std::optional<std::string> folder = environment_variable("SUREFUSE_DUMP_DIR");
  // A process that is killed, or ends by `_exit`, counts nothing.
  const bool is_counted = folder && (summary.launches > 0 || summary.dump_folders.empty());
  return conclude(
      options, console, result, summary,
      is_counted ? formatted("dumped {} of {} to {}", summary.dumped, launches(summary.launches), *folder)
                 : "");
}

}  // namespace surefuse::cli

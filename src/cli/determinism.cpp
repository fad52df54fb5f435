// `surefuse determinism`
#include <array>
#include <filesystem>
#include <set>

#include "cli/options.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "cli/values.h"
#include "diff/traces.h"
#include "files/json.h"
#include "support/error.h"
#include "support/files.h"
#include "support/process.h"

namespace surefuse::cli {
namespace {

using files::Json;

/// The runs take these in turn. Each cold one has a new cache, which the warm one after it uses too.
constexpr std::array<std::string_view, 3> kCaches{"off", "cold", "warm"};

std::string last_of(const std::string& output) {
  constexpr std::size_t kShownBytes = 4000;
  if (output.empty()) return "";
  return output.size() <= kShownBytes ? ":\n" + output
                                      : ":\n..." + output.substr(output.size() - kShownBytes);
}

diff::Trace trace_run(const std::vector<std::string>& command, std::size_t run, const std::string& scratch) {
  const std::string_view cache = kCaches[run % kCaches.size()];
  diff::Trace trace{formatted("run {}", run + 1), formatted("{}/trace-{}", scratch, run)};
  create_folders(trace.folder);
  const ProcessResult result =
      run_process(command, {formatted("{}={}", runtime::kTraceVariable, trace.folder),
                            formatted("SUREFUSE_CACHE={}", cache == "off" ? "off" : "on"),
                            formatted("SUREFUSE_CACHE_DIR={}/cache-{}", scratch, run / kCaches.size())});
  if (result.status != 0) {
    fail("the command failed in {}, with the cache {} ({}){}", trace.label, cache, describe_ending(result),
         last_of(result.output));
  }
  trace.launches = runtime::read_trace(trace.folder);
  if (trace.launches.empty())
    fail("the command ran no kernel of Surefuse in {}, so nothing can be compared", trace.label);
  return trace;
}

std::size_t count_kernels(const diff::Trace& trace) {
  std::set<std::string_view> codes;
  for (const runtime::TracedLaunch& launch : trace.launches) codes.insert(launch.code);
  return codes.size();
}

Json to_json(const std::optional<diff::TraceDifference>& difference) {
  if (!difference) return {};
  return Json::object({{"kind", difference->kind},
                       {"kernel", difference->kernel},
                       {"message", difference->message},
                       {"diff", difference->diff}});
}

}  // namespace

Status determinism(const Options& options, const Console& console) {
  if (options.words.empty())
    fail("no command to run was given, as in: surefuse determinism -- python train.py");
  const std::size_t runs = whole_number("-n", options.runs, 2, 1'000'000);
  const TemporaryFolder temporary;
  const std::string scratch =
      std::filesystem::absolute(temporary.path());  // the command may change its directory
  Progress progress(console);
  Json reported = Json::array();
  diff::Trace first;
  std::optional<diff::TraceDifference> difference;
  for (std::size_t run = 0; run < runs && !difference; ++run) {
    progress.show(formatted("run {} of {}", run + 1, runs));
    diff::Trace trace = trace_run(options.words, run, scratch);
    progress.clear();
    const std::string_view cache = kCaches[run % kCaches.size()];
    const std::size_t kernels = count_kernels(trace);
    reported.push_back(
        Json::object({{"cache", cache}, {"kernels", kernels}, {"launches", trace.launches.size()}}));
    if (!options.json) {
      console.out(formatted("{}, cache {}: {}, {} launch{}\n", trace.label, cache, counted(kernels, "kernel"),
                            trace.launches.size(), trace.launches.size() == 1 ? "" : "es"));
    }
    if (run == 0) {
      first = std::move(trace);
    } else {
      difference = diff::compare_traces(first, trace);
    }
  }

  if (options.json) {
    Json report = empty_report();
    report["runs"] = reported;
    report["deterministic"] = !difference;
    report["difference"] = to_json(difference);
    console.out(files::indented(report));
  } else if (difference) {
    console.out(formatted("{}NOT deterministic: {}\n", difference->diff, difference->message));
  } else {
    console.out(formatted("deterministic: {} runs have the same code and the same results\n", runs));
  }
  return difference ? Status::Difference : Status::Success;
}

}  // namespace surefuse::cli

#include "stand_ins/simulate/stand_in.h"

#include <cstdio>
#include <sstream>
#include <utility>

#include "files/json.h"
#include "stand_ins/simulate/call_site.h"
#include "support/environment.h"
#include "support/error.h"

namespace surefuse::intercept {
namespace {

std::vector<check::Waiver> allowed_findings() {
  std::vector<check::Waiver> waivers;
  std::istringstream lines(environment_variable(kAllowedFindings).value_or(""));
  for (std::string line; std::getline(lines, line);) waivers.push_back(check::parse_waiver(line));
  return waivers;
}

}  // namespace

StandIn::StandIn()
    : gpu(Reporter(allowed_findings(),
                   [this](const std::string& subject, const Reporter::Told& told) { tell(subject, told); })) {
  log.add("started", true);
  std::atexit(finish);
}

StandIn& StandIn::get() {
  static StandIn& stand_in = *new StandIn;
  return stand_in;
}

void StandIn::finish() {
  StandIn& stand_in = get();
  const std::unique_lock lock(stand_in.mutex_, std::try_to_lock);
  if (!lock) return;  // another thread is still in a call
  stand_in.queues.show_printed();
  std::fflush(stdout);
  stand_in.observer_.finish();
}

int& StandIn::last_error() {
  thread_local int code = abi::kSuccess;
  return code;
}

void StandIn::tell(const std::string& subject, const Reporter::Told& told) {
  const std::string site = describe_call_site();
  const std::string text = formatted("surefuse: {}\n{}{}", subject.empty() ? call_ : subject, told.text,
                                     site.empty() ? "" : formatted("  called from {}\n", site));
  std::fflush(stdout);
  std::fwrite(text.data(), 1, text.size(), stderr);
  for (files::Json finding : told.findings) {
    if (subject.empty()) finding["call"] = call_;
    if (!subject.empty()) finding["launch"] = launches_ - 1;
    if (!site.empty()) finding["called_from"] = site;
    log.add("finding", finding);
  }
}

int StandIn::serve(const char* name, const std::function<void(StandIn&)>& body) {
  StandIn& stand_in = get();
  const std::lock_guard lock(stand_in.mutex_);
  const std::string_view call = stand_in.call_ = name;
  int code = abi::kSuccess;
  try {
    try {
      const bool outlasts_failure =
          call.ends_with("Reset") || call.starts_with("__cudaRegister") || call.starts_with("cuCtxDestroy");
      if (stand_in.queues.has_seen_failure && !outlasts_failure) throw CudaError{stand_in.gpu.failure};
      body(stand_in);
    } catch (const InvalidCall& invalid) {
      stand_in.gpu.reporter.report({invalid.kind, invalid.message});
      throw;
    }
  } catch (const CudaError& error) {
    code = error.code;
  } catch (const std::bad_alloc&) {
    stand_in.log.give_up(formatted("out of host memory in {}; try a smaller problem", name));
  } catch (const std::exception& error) {
    stand_in.log.give_up(error.what());
  }
  if (code != abi::kSuccess && call.find("cuda") != std::string_view::npos) last_error() = code;
  return code;
}

Work StandIn::launching(const void* handle, Launch launch, void* const* arguments, void* const* extra) {
  const Loader::Function& function = loader.function(handle);
  launch.kernel = &function.kernel;
  try {
    launch.parameters = function.kernel.pack(arguments, extra);
  } catch (const CudaError& error) {
    refuse(error.code, "the kernel takes {} of parameters, and was given fewer",
           counted(function.kernel.parameter_bytes(), "byte"));
  }
  function.validate(launch);
  return [this, launch = std::move(launch)] {
    gpu.launch_name = formatted("launch {}", launches_++);
    try {
      observer_.launch(launch, [&] { gpu.launch(launch); });
    } catch (const CudaError&) {
      if (gpu.failure == 0) throw;  // the program hears of that when it next waits
    }
  };
}

void StandIn::reset() {
  queues.show_printed();
  gpu.streams.wait_on_host(gpu.streams.all());
  for (Allocation* allocation : gpu.memory.owned_by_program()) gpu.release(*allocation);
  gpu.forget_textures();
  loader.reset_variables();
  gpu.failure = 0;
  queues.has_seen_failure = false;
}

}  // namespace surefuse::intercept

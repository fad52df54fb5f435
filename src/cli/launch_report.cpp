#include "cli/launch_report.h"

#include <array>

namespace surefuse::cli {

using files::Json;

Json kernel_names(const lower::LoweredProgram& lowered) {
  return Json::list(lowered.launches, [](const lower::Launch& launch) {
    return Json::object({{"name", launch.kernel->name}});
  });
}

void add_geometry(Json& object, const lower::Launch& launch, const Json& blocks) {
  const auto along_x = [](const Json& count) { return Json::list(std::array<Json, 3>{count, 1, 1}); };
  object.add("name", launch.kernel->name);
  object.add("grid", along_x(blocks));
  object.add("block", along_x(launch.kernel->threads));
  object.add("cluster", along_x(launch.kernel->cluster));
  object.add("shared_bytes", launch.kernel->shared_bytes);
}

}  // namespace surefuse::cli

#include "cli/launch_report.h"

#include <array>

#include "files/json.h"

namespace surefuse::cli {

using files::Json;

Json kernel_names(const lower::LoweredProgram& lowered) {
  return files::json_list(lowered.launches, [](const lower::Launch& launch) {
    return Json::object({{"name", launch.kernel->name}});
  });
}

void add_geometry(Json& object, const lower::Launch& launch, const Json& blocks) {
  const auto along_x = [](const Json& count) { return Json{count, 1, 1}; };
  object["name"] = launch.kernel->name;
  object["grid"] = along_x(blocks);
  object["block"] = along_x(launch.kernel->threads);
  object["cluster"] = along_x(launch.kernel->cluster);
  object["shared_bytes"] = launch.kernel->shared_bytes;
}

}  // namespace surefuse::cli

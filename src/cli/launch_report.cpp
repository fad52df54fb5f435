#include "cli/launch_report.h"

#include <array>

namespace surefuse::cli {

using files::Json;

Json kernel_names(const lower::LoweredProgram& lowered) {
  return Json::list(lowered.launches, [](const lower::Launch& launch) {
    return Json::object({{"name", launch.kernel.name}});
  });
}

void add_geometry(Json& object, const lower::Launch& launch) {
  const auto along_x = [](std::int64_t count) {
    return Json::list(std::array<std::int64_t, 3>{count, 1, 1});
  };
  object.add("name", launch.kernel.name);
  object.add("grid", along_x(launch.blocks));
  object.add("block", along_x(launch.kernel.threads));
  object.add("cluster", along_x(launch.kernel.cluster));
  object.add("shared_bytes", launch.kernel.shared_bytes);
}

}  // namespace surefuse::cli

// `surefuse doctor`
#include <algorithm>

#include "cli/problem.h"
#include "support/format.h"

namespace surefuse::cli {

Status doctor(const Options& options, const Console& console) {
  using backend::DeviceStatus;
  using files::Json;
  const std::vector<DeviceStatus> devices = backend::survey_devices();
  if (options.json) {
    const Json list = Json::list(devices, [](const DeviceStatus& device) {
      return Json::object({{"name", device.name}, {"works", device.works}, {"detail", device.detail}});
    });
    console.out(Json::object({{"version", kReportVersion}, {"devices", list}}).pretty());
  } else {
    for (const DeviceStatus& device : devices) {
      console.out(
          formatted("{:6} {:8} {}\n", device.name, device.works ? "works" : "missing", device.detail));
    }
  }
  const bool any_works =
      std::any_of(devices.begin(), devices.end(), [](const DeviceStatus& x) { return x.works; });
  return any_works ? Status::Success : Status::Difference;
}

}  // namespace surefuse::cli

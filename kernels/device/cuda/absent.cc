// The accelerator of a build that has no CUDA toolkit.

#include "kernels/device/backend.h"

namespace hearth {

void FindAccelerators(Inventory& inventory) {
  inventory.findings.push_back(
      {.subject = "CUDA",
       .found = false,
       .detail = "this build is CPU-only",
       .advice = "to use a GPU, install the CUDA toolkit and build again with HEARTH_CUDA on"});
}

void FindAcceleratorLibraries(Inventory& /*inventory*/) {}

absl::StatusOr<std::unique_ptr<Device>> OpenAccelerator(const DeviceInfo& /*info*/,
                                                        const DeviceOptions& /*options*/) {
  return absl::FailedPreconditionError("this build is CPU-only");
}

}  // namespace hearth

#include "server/workloads/diffuse/formats/chemfiles.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <memory>

#include "absl/strings/str_replace.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "server/workloads/diffuse/formats/parsing.h"

namespace hearth::diffuse::formats {
namespace {

// The part of the C API that is used. The package has no headers. A status of 0 is success.
struct Api {
  const char* (*version)();
  const char* (*last_error)();
  int (*set_warning_callback)(void (*)(const char*));
  void (*free)(const void*);
  void* (*trajectory_with_format)(const char* path, char mode, const char* format);
  int (*trajectory_read_step)(void* trajectory, uint64_t step, void* frame);
  void (*trajectory_close)(const void* trajectory);
  void* (*frame)();
  int (*frame_positions)(void* frame, double** positions, uint64_t* atoms);
  void* (*cell_from_frame)(void* frame);
  int (*cell_matrix)(const void* cell, double* matrix);
};

absl::StatusOr<Api> LoadApi() {
  void* const library = ::dlopen("libchemfiles.so", RTLD_NOW | RTLD_LOCAL);
  bool complete = library != nullptr;
  const auto bind = [&]<class Function>(Function*& function, const char* name) {
    if (complete) function = reinterpret_cast<Function*>(::dlsym(library, name));
    complete = function != nullptr;
  };
  Api api{};
  bind(api.version, "chfl_version");
  bind(api.last_error, "chfl_last_error");
  bind(api.set_warning_callback, "chfl_set_warning_callback");
  bind(api.free, "chfl_free");
  bind(api.trajectory_with_format, "chfl_trajectory_with_format");
  bind(api.trajectory_read_step, "chfl_trajectory_read_step");
  bind(api.trajectory_close, "chfl_trajectory_close");
  bind(api.frame, "chfl_frame");
  bind(api.frame_positions, "chfl_frame_positions");
  bind(api.cell_from_frame, "chfl_cell_from_frame");
  bind(api.cell_matrix, "chfl_cell_matrix");
  if (!complete) {
    return absl::FailedPreconditionError(
        Concat("TRR, DCD and NetCDF files need chemfiles (", ::dlerror(), "); ", kChemfilesAdvice));
  }
  // It would print every error that it also returns.
  api.set_warning_callback([](const char* /*message*/) {});
  return api;
}

const absl::StatusOr<Api>& LoadedApi() {
  static const auto* const kApi = new absl::StatusOr<Api>(LoadApi());
  return *kApi;
}

using Handle = std::unique_ptr<void, void (*)(const void*)>;

}  // namespace

absl::StatusOr<std::string> ChemfilesVersion() {
  HEARTH_RETURN_IF_ERROR(LoadedApi().status());
  return LoadedApi()->version();
}

absl::StatusOr<crystal::Matrix> ReadWithChemfiles(std::string_view bytes, const char* format,
                                                  int64_t step, std::span<float> xyz) {
  HEARTH_RETURN_IF_ERROR(LoadedApi().status());
  const Api& api = *LoadedApi();
  // It reads binary formats only from a path.
  const File copy(::memfd_create("frame", MFD_CLOEXEC), "a frame in memory");
  if (copy.descriptor() < 0) return ErrnoStatus("cannot hold a frame in memory");
  HEARTH_RETURN_IF_ERROR(copy.Write(bytes));
  const std::string path = Concat("/proc/self/fd/", copy.descriptor());
  const auto failure = [&] {
    return Fault("chemfiles cannot read it: ",
                 Printable(absl::StrReplaceAll(api.last_error(), {{path, "this file"}})),
                 "; copy or write the file again");
  };

  const Handle trajectory(api.trajectory_with_format(path.c_str(), 'r', format),
                          api.trajectory_close);
  if (trajectory == nullptr) return failure();
  const Handle frame(api.frame(), api.free);
  double* positions = nullptr;
  uint64_t atoms = 0;
  if (frame == nullptr || api.trajectory_read_step(trajectory.get(), step, frame.get()) != 0 ||
      api.frame_positions(frame.get(), &positions, &atoms) != 0) {
    return failure();
  }
  if (3 * atoms != xyz.size()) return Fault("it has ", atoms, " atoms and not ", xyz.size() / 3);
  for (size_t i = 0; i < xyz.size(); ++i) xyz[i] = static_cast<float>(positions[i]);
  const Handle cell(api.cell_from_frame(frame.get()), api.free);
  crystal::Matrix edges{};
  if (cell == nullptr || api.cell_matrix(cell.get(), edges.data()) != 0) return failure();
  return edges;
}

}  // namespace hearth::diffuse::formats

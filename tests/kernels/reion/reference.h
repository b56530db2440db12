#ifndef TESTS_KERNELS_REION_REFERENCE_H_
#define TESTS_KERNELS_REION_REFERENCE_H_

// The universe and the box that 21cmFAST's reference outputs were made in.

#include <string>
#include <vector>

#include "kernels/reion/cosmology.h"
#include "kernels/reion/parameters.h"
#include "tests/support/files.h"
#include "tests/support/hdf5.h"

namespace hearth::reion {

inline constexpr Box kReferenceBox{24, 24, 72, 72, 72, 72};

inline const Cosmology& Planck() {
  static const Cosmology cosmology = *Cosmology::Create({});
  return cosmology;
}

inline std::string Reference(const std::string& name) {
  return testing::ReferencePath("reionization/" + name);
}

inline std::vector<float> Reference(const std::string& file, const std::string& dataset) {
  return testing::ReadFloats(Reference(file), dataset);
}

}  // namespace hearth::reion

#endif  // TESTS_KERNELS_REION_REFERENCE_H_

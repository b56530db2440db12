#ifndef KERNELS_REION_TABLES_H_
#define KERNELS_REION_TABLES_H_

// The physical tables, which are linked into the program. data/reion/README.md gives their sources.
// Everything here is host code, safe to call from any thread.

namespace hearth::reion {

// The mean gas before the first stars.
struct PrimordialGas {
  double ionised_fraction = 0;  // x_e
  double temperature = 0;       // In K.
};

inline constexpr double kHighestTabulatedRedshift = 500;

// RECFAST's history for one fixed cosmology, which 21cmFAST uses for all. It is constant outside
// 0 <= z <= kHighestTabulatedRedshift.
PrimordialGas RecombinationHistory(double redshift);

// c in T = mean T (1 + c delta), before the first stars (Muñoz 2023, arXiv:2302.08506).
inline double AdiabaticSlope(double redshift) { return 0.58 - 0.006 * (redshift - 10); }

}  // namespace hearth::reion

#endif  // KERNELS_REION_TABLES_H_

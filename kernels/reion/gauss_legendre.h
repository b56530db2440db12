#ifndef KERNELS_REION_GAUSS_LEGENDRE_H_
#define KERNELS_REION_GAUSS_LEGENDRE_H_

#include <array>
#include <cmath>

namespace hearth::reion {

// Calls visit(x, weight) at the nodes of a rule for integrals over [low, high]: six nodes in each
// of the fewest equal panels that are no wider than `widest`. An empty range has no nodes.
template <class Visit>
void ForEachGaussNode(double low, double high, double widest, Visit visit) {
  constexpr std::array<double, 3> kOffsets = {0.2386191860831969, 0.6612093864662645,
                                              0.9324695142031521};
  constexpr std::array<double, 3> kWeights = {0.4679139345726910, 0.3607615730481386,
                                              0.1713244923791704};
  if (!(high > low && std::isfinite(high - low))) return;
  const int panels = static_cast<int>(std::ceil((high - low) / widest));
  const double half = (high - low) / (2 * panels);
  for (int panel = 0; panel < panels; ++panel) {
    const double middle = low + (2 * panel + 1) * half;
    for (int node = 0; node < 3; ++node) {
      visit(middle - half * kOffsets[node], half * kWeights[node]);
      visit(middle + half * kOffsets[node], half * kWeights[node]);
    }
  }
}

}  // namespace hearth::reion

#endif  // KERNELS_REION_GAUSS_LEGENDRE_H_

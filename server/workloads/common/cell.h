#ifndef SERVER_WORKLOADS_COMMON_CELL_H_
#define SERVER_WORKLOADS_COMMON_CELL_H_

#include <array>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "kernels/crystal/symmetry.h"

namespace hearth::crystal {

// a, b, c in angstroms, then alpha, beta, gamma in degrees.
using Cell = std::array<double, 6>;

// A 3 by 3 matrix, by rows.
using Matrix = std::array<double, 9>;

std::string FormatCell(const Cell& cell);

// Fails unless the edges are 1 to 10,000 angstroms and the angles enclose a volume.
absl::Status CheckCell(const Cell& cell);

// The same bits for any order of `cells`.
Cell MeanCell(const std::vector<Cell>& cells);

// The nearest cell that has the symmetry of `rotations`. One that has it already is unchanged.
Cell Symmetrise(const Cell& cell, const std::vector<Rotation>& rotations);

// Whether every edge agrees within the fraction `edges`, and every angle within `degrees`.
bool AreSimilar(const Cell& first, const Cell& second, double edges, double degrees);

ReciprocalMetric MetricOf(const Cell& cell);

// In cubic angstroms.
double Volume(const Cell& cell);

// Fractional to Cartesian, with a along x and b in the xy plane. Its columns are the cell's edges.
Matrix Orthogonalisation(const Cell& cell);

// The cell whose edges are the columns of `edges`, in any orientation.
Cell CellOf(const Matrix& edges);

Matrix Inverse(const Matrix& matrix);

}  // namespace hearth::crystal

#endif  // SERVER_WORKLOADS_COMMON_CELL_H_

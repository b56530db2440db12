#ifndef SERVER_WORKLOADS_DIFFUSE_FORMATS_CHEMISTRY_H_
#define SERVER_WORKLOADS_DIFFUSE_FORMATS_CHEMISTRY_H_

// What names say about residues and atoms. docs/diffuse-formats.md gives the rules.

#include <cstdint>
#include <span>
#include <string_view>

#include "server/workloads/diffuse/formats/structure.h"

namespace hearth::diffuse::formats {

enum class ResidueKind : uint8_t {
  kOther,
  kAminoAcid,
  kPeptideLike,  // Caps, D-amino acids and UNK, which cctbx leaves out of "protein".
  kNucleotide,
  kWater,
};

// Knows the names of the PDB, and those of the common force fields.
ResidueKind KindOf(std::string_view residue);

// Where the residue that starts at `first` ends.
size_t ResidueEnd(std::span<const Site> sites, size_t first);

// The column of a PDB line that holds the first letter of an atom's name.
enum class Alignment : uint8_t { kUnaligned, k13, k14 };

// What a file says about an atom's element, beside its name.
struct ElementClue {
  Label symbol;  // Empty if the file gives none.
  Alignment column = Alignment::kUnaligned;
  float mass = -1;  // In daltons. Negative if the file gives none.
};

// Sets `element`, `deuterium` and `is_virtual` of each site from the clue at its position.
void AssignElements(std::span<const ElementClue> clues, Structure& structure);

}  // namespace hearth::diffuse::formats

#endif  // SERVER_WORKLOADS_DIFFUSE_FORMATS_CHEMISTRY_H_

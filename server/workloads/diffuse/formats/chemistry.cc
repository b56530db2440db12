#include "server/workloads/diffuse/formats/chemistry.h"

#include <cmath>
#include <gemmi/elem.hpp>
#include <gemmi/resinfo.hpp>

#include "absl/strings/match.h"
#include "server/workloads/diffuse/formats/parsing.h"

namespace hearth::diffuse::formats {
namespace {

using gemmi::El;

constexpr std::string_view kWaters =
    " HOH WAT SOL H2O DOD D2O OH2 OD2 TIP TIP2 TIP3 TIP4 TIP5 TIP3P TIP4P TIP5P TP3 TP4 TP5 T3P T4P"
    " T4E T5P SPC SPCE OPC OPC3 HO4 HO5 SWM4 SWM6 ";
// Protonation states of Amber, CHARMM, GROMOS and OPLS.
constexpr std::string_view kAminoAcids =
    " HID HIE HIP HSD HSE HSP HISA HISB HISD HISE HISH HIS1 CYX CYM CYS1 CYS2 CYSH ASH ASPH ASPP "
    "GLH"
    " GLUH GLUP LYN LSN LYP LYSH LYSN ARGN ASN1 ";
constexpr std::string_view kCaps = " ACE NME NMA NAC NHE NH2 UNK ";
constexpr std::string_view kNucleotides = " ADE CYT GUA THY URA ";

// Amber's DA5, RC3, GN and the like.
bool IsAmberNucleotide(std::string_view name) {
  if (name.starts_with('D') || name.starts_with('R')) name.remove_prefix(1);
  if (name.size() == 2 && absl::StrContains("35N", name[1])) name.remove_suffix(1);
  return IsOneOf(name, " A C G T U ");
}

ResidueKind TabulatedKind(const std::string& name) {
  if (IsOneOf(name, kWaters)) return ResidueKind::kWater;
  if (IsOneOf(name, kAminoAcids)) return ResidueKind::kAminoAcid;
  if (IsOneOf(name, kCaps)) return ResidueKind::kPeptideLike;
  if (IsOneOf(name, kNucleotides) || IsAmberNucleotide(name)) return ResidueKind::kNucleotide;
  const gemmi::ResidueInfo info = gemmi::find_tabulated_residue(name);
  if (info.kind == gemmi::ResidueInfo::AAD) return ResidueKind::kPeptideLike;
  if (info.is_amino_acid()) return ResidueKind::kAminoAcid;
  return info.is_nucleic_acid() ? ResidueKind::kNucleotide : ResidueKind::kOther;
}

// In any case. Those past californium have no form factors, and would be read into names like SG.
El ElementOf(std::string_view symbol) {
  if (symbol.empty() || symbol.size() > 2 || !std::ranges::all_of(symbol, absl::ascii_isalpha)) {
    return El::X;
  }
  const std::array<char, 3> text = {symbol[0], symbol.size() > 1 ? symbol[1] : '\0', '\0'};
  const El element = gemmi::find_element(text.data());
  return element <= El::Cf || element == El::D ? element : El::X;
}

std::string_view WithoutCharge(std::string_view name) {
  constexpr std::string_view kCharge = "+-0123456789";
  name.remove_prefix(std::min(name.find_first_not_of(kCharge), name.size()));
  return name.substr(0, name.find_last_not_of(kCharge) + 1);
}

El IonOf(std::string_view name) {
  constexpr auto kCharmm = std::to_array<std::pair<std::string_view, El>>({{"SOD", El::Na},
                                                                           {"CLA", El::Cl},
                                                                           {"POT", El::K},
                                                                           {"CAL", El::Ca},
                                                                           {"LIT", El::Li},
                                                                           {"RUB", El::Rb},
                                                                           {"CES", El::Cs},
                                                                           {"BAR", El::Ba},
                                                                           {"CAD", El::Cd},
                                                                           {"IOD", El::I}});
  name = WithoutCharge(name);
  for (const auto& [ion, element] : kCharmm) {
    if (EqualsInAnyCase(name, ion)) return element;
  }
  return ElementOf(name);
}

// A Drude particle is named D and then as the heavy atom that it belongs to, cut to four letters.
bool IsDrude(std::string_view name, std::span<const Site> residue, size_t position) {
  if (name.size() < 2 || name[0] != 'D' || name[1] == 'H' || name[1] == 'D') return false;
  constexpr size_t kReach = 200;  // Bounds the search if a whole file is one residue.
  const size_t first = position - std::min(position, kReach);
  return std::ranges::any_of(residue.subspan(first, position - first), [&](const Site& site) {
    const std::string_view parent = site.name.view();
    return name.size() >= 4 ? parent.starts_with(name.substr(1)) : parent == name.substr(1);
  });
}

bool IsVirtual(std::span<const Site> residue, size_t position, const ElementClue& clue,
               ResidueKind kind) {
  if (clue.mass == 0) return true;
  const std::string_view name = residue[position].name.view();
  const El stated = ElementOf(clue.symbol.view());
  if (gemmi::is_hydrogen(stated)) return false;
  // Programs guess an element for a virtual site too, so in a known residue the name outranks it.
  if (kind == ResidueKind::kOther && stated != El::X) return false;
  if (IsOneOf(clue.symbol.view(), " EP LP VS Ep Lp ")) return true;
  if (name.starts_with("EP") || name.starts_with("LP")) return true;
  if (kind == ResidueKind::kWater && name == "OM") return true;

  if (kind != ResidueKind::kOther && name.starts_with('M')) return true;
  return IsDrude(name, residue, position);
}

// For an atom that is neither an ion nor in a known residue.
El LigandElement(std::string_view name, const ElementClue& clue) {
  const El one = ElementOf(name.substr(0, 1));
  const El two = name.size() > 1 ? ElementOf(name.substr(0, 2)) : El::X;
  if (two == El::X) return one;
  if (clue.mass > 0) return std::fabs(gemmi::molecular_weight(two) - clue.mass) < 0.6 ? two : one;
  if (absl::ascii_isupper(name[0]) && absl::ascii_islower(name[1])) return two;
  if (clue.column == Alignment::k14) return one;
  // A name of four letters fills the field whatever its element.
  if (clue.column == Alignment::k13 && name.size() < 4) return two;
  const bool common =
      two == El::Cl || two == El::Br || two == El::Fe || two == El::Se || two == El::Si;
  return common || one == El::X ? two : one;
}

El ElementFromName(const Site& site, const ElementClue& clue, ResidueKind kind, bool alone) {
  std::string_view name = site.name.view();
  if (alone && (kind == ResidueKind::kOther || kind == ResidueKind::kNucleotide)) {
    if (const El ion = IonOf(name); ion != El::X) return ion;
    if (const El ion = IonOf(site.residue.view()); ion != El::X) return ion;
  }
  name.remove_prefix(std::min(name.find_first_not_of("0123456789"), name.size()));
  if (kind == ResidueKind::kOther) return LigandElement(name, clue);
  // As in selenomethionine and bromouridine.
  const El two = ElementOf(name.substr(0, 2));
  return two == El::Se || two == El::Br || two == El::As ? two : ElementOf(name.substr(0, 1));
}

// Whether the residue is one atom, perhaps repeated: ions often share a residue number.
bool IsOneAtom(std::span<const Site> residue) {
  if (EqualsInAnyCase(residue[0].residue.view(), "ION")) return true;
  return std::ranges::all_of(
      residue, [&](const Site& site) { return site.is_virtual || site.name == residue[0].name; });
}

// Collects the guesses that the user should check.
class Doubts {
 public:
  void Consider(const Site& site, El guess) {
    const El two = ElementOf(site.name.view().substr(0, 2));
    const bool plausible = two == El::Cl || two == El::Br || two == El::Fe || two == El::Se ||
                           two == El::Si || two == El::Cu;
    const bool rare = guess == two && !plausible && site.name.view().size() > 1;
    if (guess == El::X || text_.size() > 200 || !(rare || (plausible && guess != two))) return;
    const std::string entry = Concat(Quoted(site.name.view()), " of ", Quoted(site.residue.view()),
                                     " is taken as ", gemmi::element_name(guess), "; ");
    if (!absl::StrContains(text_, entry)) text_ += entry;
  }

  void Report(Structure& structure) const {
    if (text_.empty()) return;
    structure.notes.push_back(Concat(structure.name, " leaves out elements, so ", text_,
                                     "if that is wrong, pass a PDB file that has them"));
  }

 private:
  std::string text_;
};

}  // namespace

std::string_view ElementSymbol(int atomic_number) {
  if (atomic_number < 1 || atomic_number > static_cast<int>(El::Og)) return {};
  return gemmi::element_name(static_cast<El>(atomic_number));
}

ResidueKind KindOf(std::string_view residue) {
  const std::string name = Upper(residue);
  const ResidueKind kind = TabulatedKind(name);
  // Amber's terminal residues, such as NALA and CGLY.
  const bool terminal = kind == ResidueKind::kOther && name.size() == 4 &&
                        (name[0] == 'N' || name[0] == 'C') &&
                        TabulatedKind(name.substr(1)) == ResidueKind::kAminoAcid;
  return terminal ? ResidueKind::kAminoAcid : kind;
}

size_t ResidueEnd(std::span<const Site> sites, size_t first) {
  const Site& start = sites[first];
  const auto differs = [&](const Site& site) {
    return site.residue_number != start.residue_number || site.residue != start.residue ||
           site.chain != start.chain || site.insertion != start.insertion ||
           site.segment != start.segment;
  };
  return std::ranges::find_if(sites.subspan(first), differs) - sites.begin();
}

void AssignElements(std::span<const ElementClue> clues, Structure& structure) {
  const std::span<Site> sites = structure.sites;
  Doubts doubts;
  bool aligned = true;
  for (size_t i = 0; i < sites.size() && aligned; ++i) {
    // A lone C, N, O or H in column 13 shows that the writer did not align its names.
    aligned = clues[i].column != Alignment::k13 || !IsOneOf(sites[i].name.view(), " C N O H ");
  }
  ResidueKind kind = ResidueKind::kOther;
  for (size_t first = 0, end = 0; first < sites.size(); first = end) {
    end = ResidueEnd(sites, first);
    const std::span<Site> residue = sites.subspan(first, end - first);
    if (first == 0 || sites[first].residue != sites[first - 1].residue) {
      kind = KindOf(sites[first].residue.view());
    }
    for (size_t i = 0; i < residue.size(); ++i) {
      residue[i].is_virtual = IsVirtual(residue, i, clues[first + i], kind);
    }
    const bool alone = IsOneAtom(residue);
    for (size_t i = first; i < end; ++i) {
      if (sites[i].is_virtual) continue;
      ElementClue clue = clues[i];
      if (!aligned) clue.column = Alignment::kUnaligned;
      const std::string_view symbol = WithoutCharge(clue.symbol.view());
      const El element =
          symbol.empty() ? ElementFromName(sites[i], clue, kind, alone) : ElementOf(symbol);
      if (symbol.empty() && kind == ResidueKind::kOther && !alone && clue.mass < 0) {
        doubts.Consider(sites[i], element);
      }
      sites[i].deuterium = element == El::D;
      sites[i].element = static_cast<uint8_t>(sites[i].deuterium ? El::H : element);
    }
  }
  doubts.Report(structure);
}

}  // namespace hearth::diffuse::formats

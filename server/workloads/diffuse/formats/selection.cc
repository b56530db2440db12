#include "server/workloads/diffuse/formats/selection.h"

#include <fnmatch.h>

#include <limits>

#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "base/status_macros.h"
#include "base/text.h"
#include "server/workloads/diffuse/formats/chemistry.h"
#include "server/workloads/diffuse/formats/parsing.h"
#include "server/workloads/diffuse/formats/text_formats.h"

namespace hearth::diffuse::formats {
namespace {

constexpr size_t kLongestSelection = 10'000;
constexpr int kDeepestNesting = 64;

using Mask = std::vector<uint8_t>;  // One for each site.

struct Token {
  std::string text;
  bool quoted = false;
};

absl::StatusOr<std::vector<Token>> Tokenise(std::string_view text) {
  std::vector<Token> tokens;
  for (text = Trim(text); !text.empty(); text = Trim(text)) {
    size_t end = std::clamp<size_t>(text.find_first_of("()<>=: \t\r\n"), 1, text.size());
    const bool quoted = text[0] == '"' || text[0] == '\'';
    if (quoted) {
      end = text.find(text[0], 1) + 1;
      if (end == 0) return Fault("the quote before ", Quoted(text.substr(1)), " is not closed");
    }
    tokens.push_back({std::string(quoted ? text.substr(1, end - 2) : text.substr(0, end)), quoted});
    text.remove_prefix(end);
  }
  return tokens;
}

std::string_view SymbolOf(const Site& site) {
  return site.deuterium ? "D" : ElementSymbol(site.element);
}
std::string_view LetterOf(const char& letter) { return Trim({&letter, 1}); }

// The name as columns 13 to 16 of a PDB file hold it.
std::string PaddedName(const Site& site) {
  std::string name(site.name.view());
  if (name.size() < 4 && SymbolOf(site).size() < 2 && !absl::ascii_isdigit(name[0]))
    name.insert(0, " ");
  if (name.size() < 4) name.resize(4, ' ');
  return name;
}

// A residue number and an insertion code, in their order.
using ResidueId = std::pair<int64_t, char>;

// Reads a selection and applies it in one pass. With no sites, it checks the syntax.
class Evaluator {
 public:
  Evaluator(std::span<const Site> sites, std::vector<Token> tokens)
      : sites_(sites), tokens_(std::move(tokens)) {}

  absl::StatusOr<Mask> Evaluate() {
    HEARTH_ASSIGN_OR_RETURN(Mask mask, Chain("or", 0));
    if (next_ < tokens_.size()) {
      return Fault(Quoted(tokens_[next_].text),
                   " is out of place; join terms with \"and\" or \"or\"");
    }
    return mask;
  }

 private:
  bool Peek(std::string_view word) const {
    return next_ < tokens_.size() && !tokens_[next_].quoted &&
           EqualsInAnyCase(tokens_[next_].text, word);
  }

  bool Accept(std::string_view word) {
    const bool found = Peek(word);
    next_ += found ? 1 : 0;
    return found;
  }

  absl::StatusOr<Token> Take() {
    if (next_ < tokens_.size() && !Peek(")")) return tokens_[next_++];
    if (next_ == 0) return Fault("it is empty; \"all\" selects every atom");
    return Fault("something must follow ", Quoted(tokens_[next_ - 1].text));
  }

  Mask Where(absl::FunctionRef<bool(const Site&)> test) const {
    Mask mask(sites_.size());
    for (size_t i = 0; i < mask.size(); ++i) mask[i] = test(sites_[i]) ? 1 : 0;
    return mask;
  }

  // Operands joined by `word`. "and" binds tighter than "or".
  absl::StatusOr<Mask> Chain(std::string_view word, int depth) {
    const bool is_or = word == "or";
    Mask result(sites_.size(), is_or ? 0 : 1);
    do {
      HEARTH_ASSIGN_OR_RETURN(const Mask mask, is_or ? Chain("and", depth) : Operand(depth));
      for (size_t i = 0; i < mask.size(); ++i)
        result[i] = is_or ? result[i] | mask[i] : result[i] & mask[i];
    } while (Accept(word));
    return result;
  }

  absl::StatusOr<Mask> Operand(int depth) {
    if (depth > kDeepestNesting) return Fault("it nests more than ", kDeepestNesting, " deep");
    if (Accept("not")) {
      HEARTH_ASSIGN_OR_RETURN(Mask mask, Operand(depth + 1));
      for (uint8_t& value : mask) value ^= 1;
      return mask;
    }
    if (Accept("(")) {
      HEARTH_ASSIGN_OR_RETURN(Mask mask, Chain("or", depth + 1));
      if (!Accept(")")) return Fault("a \"(\" is not closed, or \"and\" or \"or\" is missing");
      return mask;
    }
    HEARTH_ASSIGN_OR_RETURN(const Token token, Take());
    return Term(Lower(token.text));
  }

  absl::StatusOr<Mask> Term(const std::string& word) {
    if (word == "all" || word == "none") return Mask(sites_.size(), word == "all" ? 1 : 0);
    if (word == "water") return OfKind(ResidueKind::kWater);
    if (word == "protein" || word == "peptide") return OfKind(ResidueKind::kAminoAcid);
    if (word == "nucleotide") return OfKind(ResidueKind::kNucleotide);
    if (word == "hetero" || word == "hetatm") return Where([](const Site& s) { return s.hetero; });
    if (word == "anisou") return Where([](const Site& s) { return s.anisotropic(); });
    if (word == "bfactor") return Compare(&Site::b);
    if (word == "occupancy") return Compare(&Site::occupancy);
    if (word == "resseq" || word == "resid" || word == "resi") return Residues(word != "resseq");
    if (!IsOneOf(word, " name resname element chain segid altloc altid icode ")) {
      return Fault(Quoted(word), " is not a keyword; use all, none, water, protein, nucleotide, ",
                   "hetero, anisou, name, resname, element, chain, segid, altloc, icode, resseq, ",
                   "resid, bfactor or occupancy");
    }
    HEARTH_ASSIGN_OR_RETURN(const Token pattern, Take());
    if (word == "name" && absl::StrContains(pattern.text, ' ')) {
      return Where([&](const Site& s) { return Matches(pattern.text, PaddedName(s), true); });
    }
    return Named(pattern, !IsOneOf(word, " chain altloc altid "), FieldCalled(word));
  }

  using Getter = std::string_view (*)(const Site&);

  static Getter FieldCalled(const std::string& word) {
    if (word == "name") return [](const Site& s) { return s.name.view(); };
    if (word == "resname") return [](const Site& s) { return s.residue.view(); };
    if (word == "chain") return [](const Site& s) { return s.chain.view(); };
    if (word == "segid") return [](const Site& s) { return s.segment.view(); };
    if (word == "icode") return [](const Site& s) { return LetterOf(s.insertion); };
    if (word == "element") return SymbolOf;
    return [](const Site& s) { return LetterOf(s.altloc); };
  }

  static bool Matches(const std::string& pattern, const std::string& text, bool any_case) {
    return ::fnmatch(pattern.c_str(), text.c_str(), any_case ? FNM_CASEFOLD : 0) == 0;
  }

  Mask Named(const Token& token, bool any_case, Getter get) const {
    const std::string pattern(Trim(token.text));
    const bool wild = pattern.find_first_of("*?[\\") != std::string::npos;
    Mask mask = Where([&](const Site& site) {
      if (wild) return Matches(pattern, std::string(get(site)), any_case);
      return any_case ? EqualsInAnyCase(pattern, get(site)) : pattern == get(site);
    });
    if (any_case || token.quoted || std::ranges::count(mask, 1) > 0) return mask;
    // Case is forgiven in a file that uses only one.
    const auto uses = [&](bool (*is_case)(unsigned char)) {
      return std::ranges::any_of(
          sites_, [&](const Site& s) { return std::ranges::any_of(get(s), is_case); });
    };
    return uses(absl::ascii_isupper) && uses(absl::ascii_islower) ? mask : Named(token, true, get);
  }

  Mask OfKind(ResidueKind wanted) const {
    Mask mask(sites_.size());
    ResidueKind named = ResidueKind::kOther;
    for (size_t first = 0, end = 0; first < sites_.size(); first = end) {
      end = ResidueEnd(sites_, first);
      if (first == 0 || sites_[first].residue != sites_[first - 1].residue) {
        named = KindOf(sites_[first].residue.view());
      }
      const auto has = [&](std::string_view name) {
        return std::ranges::count(sites_.subspan(first, end - first), Label(name), &Site::name) > 0;
      };
      // There are thousands of modified amino acids, so they are told by their backbone.
      const bool modified =
          named == ResidueKind::kOther && has("CA") && has("N") && has("C") && has("O");
      if ((modified ? ResidueKind::kAminoAcid : named) == wanted)
        std::fill_n(&mask[first], end - first, 1);
    }
    return mask;
  }

  absl::StatusOr<Mask> Compare(float Site::* field) {
    HEARTH_ASSIGN_OR_RETURN(const Token sign, Take());
    if (!IsOneOf(sign.text, " < > = ")) return Fault(Quoted(sign.text), " should be <, > or =");
    HEARTH_ASSIGN_OR_RETURN(const Token operand, Take());
    const std::optional<double> number = ToNumber(operand.text);
    if (!number) return Fault(Quoted(operand.text), " should be a number");
    const auto limit = static_cast<float>(std::clamp(*number, -1e30, 1e30));
    return Where([&](const Site& site) {
      if (sign.text == "=") return site.*field == limit;
      return sign.text == "<" ? site.*field < limit : site.*field > limit;
    });
  }

  absl::StatusOr<ResidueId> TakeResidue(bool with_code) {
    HEARTH_ASSIGN_OR_RETURN(const Token token, Take());
    std::string text = Upper(Trim(token.text));
    char code = ' ';
    const bool hybrid = text.size() == 4 && absl::ascii_isalpha(text[0]);
    if (with_code && text.size() > 1 && !hybrid && absl::ascii_isalpha(text.back())) {
      code = text.back();
      text.pop_back();
    }
    const bool readable = ToInteger(text) || (text.size() == 4 && absl::ascii_isalpha(text[0]));
    const std::optional<int32_t> number = readable ? ResidueNumber(text) : std::nullopt;
    if (!number) {
      return Fault(Quoted(token.text), " is not a residue number; a range is written 5:10, and an ",
                   "insertion code needs resid");
    }
    return ResidueId(*number, code);
  }

  absl::StatusOr<Mask> Residues(bool with_code) {
    const auto id = [&](const Site& s) {
      return ResidueId(s.residue_number, with_code ? absl::ascii_toupper(s.insertion) : ' ');
    };
    ResidueId low(std::numeric_limits<int64_t>::min(), ' ');
    if (!Peek(":")) {
      HEARTH_ASSIGN_OR_RETURN(low, TakeResidue(with_code));
    }
    ResidueId high = low;
    if (with_code && Accept("through")) {
      HEARTH_ASSIGN_OR_RETURN(high, TakeResidue(with_code));
      // In the file's order, within each chain.
      bool inside = false;
      return Where([&](const Site& site) {
        const Site& before = &site == sites_.data() ? site : *(&site - 1);
        if (before.chain != site.chain || (id(before) == high && id(site) != high)) inside = false;
        return inside = inside || id(site) == low;
      });
    }
    if (Accept(":")) {
      high.first = std::numeric_limits<int64_t>::max();
      if (next_ < tokens_.size() && !Peek(")") && !Peek("and") && !Peek("or")) {
        HEARTH_ASSIGN_OR_RETURN(high, TakeResidue(with_code));
      }
      if (high < low) return Fault("the range ", low.first, ":", high.first, " runs backwards");
    }
    return Where([&](const Site& site) { return id(site) >= low && id(site) <= high; });
  }

  std::span<const Site> sites_;
  std::vector<Token> tokens_;
  size_t next_ = 0;
};

absl::StatusOr<Mask> Apply(std::span<const Site> sites, std::string_view selection) {
  const std::string place = "the selection " + Quoted(selection);
  if (selection.size() > kLongestSelection) {
    return Fault(place, " is longer than ", WithCommas(kLongestSelection), " characters");
  }
  absl::StatusOr<std::vector<Token>> tokens = Tokenise(selection);
  if (!tokens.ok()) return At(place, tokens.status());
  absl::StatusOr<Mask> mask = Evaluator(sites, *std::move(tokens)).Evaluate();
  if (!mask.ok()) return At(place, mask.status());
  return mask;
}

}  // namespace

absl::Status CheckSelection(std::string_view selection) { return Apply({}, selection).status(); }

absl::StatusOr<SelectedSites> SelectSites(const Structure& structure, std::string_view selection) {
  HEARTH_ASSIGN_OR_RETURN(const Mask mask, Apply(structure.sites, selection));
  SelectedSites selected;
  std::array<int64_t, 256> counts{};  // By atomic number, with deuterium at 0.
  for (int32_t i = 0; i < std::ssize(mask); ++i) {
    const Site& site = structure.sites[i];
    if (mask[i] == 0) continue;
    if (site.is_virtual) {
      ++selected.virtual_sites;
      continue;
    }
    if (site.element == 0) {
      return Fault(structure.name, ": the element of ", DescribeSite(structure, i),
                   " is unknown; give one up to Cf in columns 77 and 78 of a PDB file, or leave ",
                   "the atom out with a selection such as \"not name ", Printable(site.name.view()),
                   "\"");
    }
    ++counts[site.deuterium ? 0 : site.element];
    selected.indices.push_back(i);
  }
  if (selected.indices.empty()) {
    return Fault("the selection ", Quoted(selection), " picks none of the ",
                 WithCommas(std::ssize(mask)), " atoms of ", structure.name,
                 selected.virtual_sites > 0 ? " but virtual sites" : "",
                 "; check its names against those there, such as ", DescribeSite(structure, 0));
  }
  for (int z = 0; z < std::ssize(counts); ++z) {
    if (counts[z] > 0) selected.elements[std::string(z == 0 ? "D" : ElementSymbol(z))] = counts[z];
  }
  return selected;
}

absl::StatusOr<std::vector<int32_t>> AlphaCarbons(const Structure& structure) {
  if (!structure.has_positions) {
    return Fault(structure.name, " has no coordinates to fit to; pass a PDB or GRO topology");
  }
  std::vector<int32_t> indices;
  for (int32_t i = 0; i < std::ssize(structure.sites); ++i) {
    const Site& site = structure.sites[i];
    if (site.element == 6 && EqualsInAnyCase(site.name.view(), "CA")) indices.push_back(i);
  }
  if (indices.empty()) {
    return Fault("none of the ", WithCommas(std::ssize(structure.sites)), " atoms of ",
                 structure.name,
                 " is a carbon named CA, so there is nothing to fit; run without the fit");
  }
  return indices;
}

}  // namespace hearth::diffuse::formats

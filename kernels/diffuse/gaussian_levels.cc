// Atoms at random places add in power, and so do their errors. So the mean power of all atoms at a
// resolution (Wilson's statistics) says how much error is allowed there, and a level's blur, cut
// and resolution are the least that stay within it. Powers are held as logarithms, as B has no
// bounds.

#include "kernels/diffuse/gaussian_levels.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/diffuse/gaussians.h"

namespace hearth::diffuse {
namespace {

using std::numbers::pi;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kBPerVariance = 8 * pi * pi;

// An amplitude, as a share of the r.m.s. F of all reflections and of those at its resolution.
struct Allowance {
  double of_all;
  double of_shell;
};

// Aliasing is this large only where an axis meets the resolution limit. The other two touch every
// reflection near the limit.
constexpr Allowance kAliasing = {1e-4, 5e-4};
constexpr Allowance kTruncation = {2e-5, 1e-4};
constexpr Allowance kRounding = {4e-5, 2e-4};

// The error that an atom's cut leaves at high resolution, in units of Level::cut. Measured.
constexpr double kRipple = 0.1;
// At low resolution the lost tails add in phase. This is in units of the mean weight.
constexpr double kHighestCut = 5e-6;

// To one point in one pass. Past this, a float sum loses the atoms' tails. It happens where a
// supercell is piled into one cell, and there a transform costs next to nothing.
constexpr double kMostAdditions = 2000;

// Each sample of |s| is 2^(-1/4) of the one before. A level's errors are checked at this many.
constexpr int kSamplesPerOctave = 4;
constexpr int kSamplesPerLevel = 9;

// Bins of B double in width at each rung, and a level is a run of rungs.
constexpr int kBinBitsPerRung = 3;
constexpr int kRungs = 32;

// Of the eigenvalues of 8 pi^2 U.
struct Widths {
  double least;
  double mean;
  double most;
};

// O. K. Smith 1961, doi:10.1145/355578.366316.
Widths WidthsOf(const Symmetric3& u) {
  const double mean = (u.xx + u.yy + u.zz) / 3;
  const Matrix3 excess = {
      {{u.xx - mean, u.xy, u.xz}, {u.xy, u.yy - mean, u.yz}, {u.xz, u.yz, u.zz - mean}}};
  double squares = 0;
  for (const Vector3& row : excess) squares += row[0] * row[0] + row[1] * row[1] + row[2] * row[2];
  const double size = std::sqrt(squares / 6);
  const double cosine = Determinant(excess) / (2 * size * size * size);
  const double angle = std::fabs(cosine) < 1 ? std::acos(cosine) / 3 : (cosine < 0 ? pi / 3 : 0);
  return {.least = kBPerVariance * (mean + 2 * size * std::cos(angle + 2 * pi / 3)),
          .mean = kBPerVariance * mean,
          .most = kBPerVariance * (mean + 2 * size * std::cos(angle))};
}

// A form factor, with the logarithm of each |a|.
struct Kind {
  std::vector<GaussianTerm> terms;
  std::vector<double> logs;
  double weight = 0;  // f(0).

  // `log_height` is that of |occupancy| / cut, and `b` is the widest B with its blur.
  double SquaredCut(double log_height, double b) const {
    double most = 4 * (b + terms[0].b);
    for (size_t i = 0; i < terms.size(); ++i) {
      most = std::max(most, 2 * (log_height + logs[i]) * (b + terms[i].b));
    }
    return most / (b + terms[0].b);
  }
};

struct Member {
  int32_t index;
  int32_t bin;
  Widths b;
};

// The atoms of one kind in one bin.
struct Group {
  int rung = 0;
  int kind = 0;
  double atoms = 0;
  double anisotropic = 0;
  double squares = 0;  // Of the occupancies.
  double least_b = kInfinity;
  double mean_b = 0;
};

using Groups = std::span<const Group>;

double AtomsIn(Groups groups) {
  double atoms = 0;
  for (const Group& group : groups) atoms += group.atoms;
  return atoms;
}

double LeastB(Groups groups) { return std::ranges::min(groups, {}, &Group::least_b).least_b; }

// What is known of the atoms before any grid is chosen.
struct Census {
  Census(const Sphere& sphere, const Scatterers& scatterers, std::span<const int32_t> indices)
      : kinds(scatterers.form_factors.size()) {
    const Matrix3 to_cell_axes = Product(
        sphere.cell.ToCartesian(), scatterers.u_to_fractional.value_or(sphere.cell.ToFractional()));
    std::vector<bool> seen(kinds.size());
    double least_b = kInfinity;
    members.reserve(indices.size());
    for (const int32_t index : indices) {
      const Scatterer& atom = scatterers.atoms[index];
      Kind& kind = kinds[atom.kind];
      if (!seen[atom.kind]) {
        seen[atom.kind] = true;
        kind.terms = FewestTerms(scatterers.form_factors[atom.kind], sphere.d_min);
        for (const GaussianTerm& term : kind.terms) {
          kind.logs.push_back(std::log(std::fabs(term.a)));
          kind.weight += term.a;
        }
      }
      if (atom.occupancy == 0 || kind.terms.empty()) continue;
      const Widths b = atom.anisotropic() ? WidthsOf(Transformed(to_cell_axes, atom.u))
                                          : Widths{atom.b, atom.b, atom.b};
      members.push_back({.index = index, .b = b});
      least_b = std::min(least_b, b.least);
      weight += std::fabs(atom.occupancy * kind.weight);
    }
    if (!members.empty()) Tally(scatterers, least_b, 4 * sphere.d_min * sphere.d_min);
  }

  // A bin is the exponent and the first bits of 1 + the excess of B, in units of `step`.
  void Tally(const Scatterers& scatterers, double least_b, double step) {
    constexpr int kShift = std::numeric_limits<double>::digits - 1 - kBinBitsPerRung;
    for (Member& member : members) {
      const auto bits = std::bit_cast<uint64_t>(1 + (member.b.least - least_b) / step);
      member.bin = static_cast<int32_t>(std::min<uint64_t>(
          (bits - std::bit_cast<uint64_t>(1.0)) >> kShift, (kRungs << kBinBitsPerRung) - 1));
      groups.resize(std::max(groups.size(), (member.bin + 1) * kinds.size()));
      const Scatterer& atom = scatterers.atoms[member.index];
      Group& group = groups[member.bin * kinds.size() + atom.kind];
      group.rung = member.bin >> kBinBitsPerRung;
      group.kind = atom.kind;
      group.atoms += 1;
      group.anisotropic += member.b.most > member.b.least ? 1 : 0;
      group.squares += atom.occupancy * atom.occupancy;
      group.least_b = std::min(group.least_b, member.b.least);
      group.mean_b += member.b.mean;
    }
    std::erase_if(groups, [](const Group& group) { return group.atoms == 0; });
    for (Group& group : groups) group.mean_b = std::max(group.least_b, group.mean_b / group.atoms);
  }

  double MeanWeight() const { return weight / static_cast<double>(members.size()); }

  std::vector<Kind> kinds;
  std::vector<Member> members;
  std::vector<Group> groups;  // By rung.
  double weight = 0;
};

// A level with its groups. If they add nothing at any reflection, its grid is empty.
struct Candidate {
  Level level;
  Groups groups;
  double rounding = 0;  // Its error over the allowance.
};

struct Choice {
  std::vector<Candidate> levels;
  double rate = 0;
  double cost = 0;
  double rounding = 0;

  bool BetterThan(const Choice& other) const {
    if (rounding > 1 || other.rounding > 1) {
      if (rounding != other.rounding) return rounding < other.rounding;
    }
    return cost < other.cost;
  }
};

class Chooser {
 public:
  Chooser(const Sphere& sphere, const Census& census, double noise)
      : sphere_(sphere), census_(census), metric_(sphere.cell.ReciprocalMetric()), noise_(noise) {
    // No reflection has a d above the longest edge.
    const double longest = std::max({sphere.cell.a, sphere.cell.b, sphere.cell.c, sphere.d_min});
    samples_ = 2 + static_cast<int>(kSamplesPerOctave * std::log2(longest / sphere.d_min));
    for (int m = 0; m < samples_ + kSamplesPerLevel; ++m) {
      signal_.push_back(LogPower(census.groups, S(m), Power::kMean));
    }
    const double highest = std::ranges::max(signal_);
    double sum = 0;
    double reflections = 0;
    for (int m = 0; m < std::ssize(signal_); ++m) {
      const double share = std::pow(S(m), 3) * (m == 0 ? 0.5 : 1);
      sum += share * std::exp(signal_[m] - highest);
      reflections += share;
    }
    mean_signal_ = highest + std::log(sum / reflections);
  }

  // The best way to divide the rungs into levels.
  Choice Choose(double rate) const {
    const Groups groups = census_.groups;
    std::vector<size_t> starts = {0};
    for (size_t i = 1; i <= groups.size(); ++i) {
      if (i == groups.size() || (noise_ > 0 && groups[i].rung != groups[i - 1].rung)) {
        starts.push_back(i);
      }
    }
    std::vector<Choice> best = {{.rate = rate}};  // For the groups before each start.
    for (size_t end = 1; end < starts.size(); ++end) {
      best.push_back({.cost = kInfinity});
      for (size_t begin = 0; begin < end; ++begin) {
        const Candidate last =
            Design(groups.subspan(starts[begin], starts[end] - starts[begin]), rate);
        if (begin > 0 && !(best[begin].cost + last.level.cost < best[end].cost)) continue;
        best[end] = best[begin];
        best[end].levels.push_back(last);
        best[end].cost += last.level.cost;
        best[end].rounding = std::max(best[end].rounding, last.rounding);
      }
    }
    return best.back();
  }

 private:
  enum class Power : uint8_t { kMean, kMost };

  double S(int sample) const {
    return std::exp2(-static_cast<double>(sample) / kSamplesPerOctave) / sphere_.d_min;
  }

  // The mean is over directions. The most is a bound for any direction.
  double LogPower(Groups groups, double s, Power power) const {
    std::vector<double> f;
    for (const Kind& kind : census_.kinds) {
      f.push_back(0);
      for (const GaussianTerm& term : kind.terms) {
        f.back() +=
            (power == Power::kMost ? std::fabs(term.a) : term.a) * std::exp(-term.b * s * s / 4);
      }
    }
    const double least_b = LeastB(groups);
    double sum = std::numeric_limits<double>::min();
    for (const Group& group : groups) {
      const double range = power == Power::kMost ? 0 : group.mean_b - group.least_b;
      sum += group.squares * f[group.kind] * f[group.kind] *
             std::exp((least_b - group.least_b) * s * s / 2) / (1 + range * s * s / 2);
    }
    return std::log(sum) - least_b * s * s / 2;
  }

  double LogAllowed(const Allowance& allowance, int sample) const {
    return std::min(2 * std::log(allowance.of_all) + mean_signal_,
                    2 * std::log(allowance.of_shell) + signal_[sample]);
  }

  // The number of samples, from the limit inwards, at which these atoms are below the noise.
  int SilentSamples(Groups groups) const {
    if (noise_ == 0) return 0;
    const double margin = std::log(noise_ * noise_ * AtomsIn(groups) / AtomsIn(census_.groups));
    int m = 0;
    while (m < samples_ && LogPower(groups, S(m), Power::kMost) <= margin + signal_[m]) ++m;
    return m;
  }

  // An index at s takes its alias from no nearer than period - s.
  double Blur(Groups groups, int first, const GridShape& grid) const {
    const Cell& cell = sphere_.cell;
    const double period = std::min({grid.x / cell.a, grid.y / cell.b, grid.z / cell.c});
    double blur = -kInfinity;
    for (const Group& group : groups) {
      // No standard deviation is less than half a step.
      const double sharpest = group.least_b + census_.kinds[group.kind].terms.back().b;
      blur = std::max(blur, kBPerVariance / (4 * period * period) - sharpest);
    }
    // The worst indices are a large share of a short list, and of a shell far inside the period.
    const double list = std::clamp(std::cbrt(1e4 / sphere_.Count()), 1.0, 10.0);
    for (int m = first; m < first + kSamplesPerLevel; ++m) {
      const double s = S(m);
      const double alias = period - s;
      const double share = list * std::pow(std::max(1.0, period / (2 * s) - 1), 2);
      const double excess =
          LogPower(groups, alias, Power::kMost) + 2 * std::log(share) - LogAllowed(kAliasing, m);
      blur = std::max(blur, 2 * excess / (alias * alias - s * s));
    }
    return blur;
  }

  // The power of an error on the grid that is still allowed once the blur is taken out.
  double AllowedOnGrid(const Allowance& allowance, int first, double blur) const {
    double least = kInfinity;
    for (int m = first; m < std::ssize(signal_); ++m) {
      least = std::min(least, LogAllowed(allowance, m) - blur * S(m) * S(m) / 2);
    }
    return std::exp(least);
  }

  Candidate Design(Groups groups, double rate) const {
    const int silent = SilentSamples(groups);
    if (silent == samples_) return {.groups = groups};
    const int first = std::max(silent - 1, 0);
    Level level = {.d_min = first == 0 ? sphere_.d_min : 1 / S(first)};
    level.grid = Sphere{sphere_.cell, level.d_min}.Grid(rate);
    level.blur = Blur(groups, first, level.grid);
    const double ripple =
        std::sqrt(AllowedOnGrid(kTruncation, first, level.blur) / AtomsIn(groups));
    // A float holds nothing of a tail below the lower bound.
    level.cut = std::clamp(ripple / kRipple, 1e-9 * census_.MeanWeight(),
                           kHighestCut * census_.MeanWeight());

    double additions = 0;
    double weight = 0;
    double squares = 0;
    for (const Group& group : groups) {
      const Kind& kind = census_.kinds[group.kind];
      const Vector3 box = Box(group, level);
      level.cost += SpreadingCost(group, box);
      additions += group.atoms * box[0] * box[1] * box[2];
      weight += std::sqrt(group.atoms * group.squares) * std::fabs(kind.weight);
      squares += group.squares * kind.weight * kind.weight;
    }
    const auto points = static_cast<double>(level.grid.cells());
    const double passes =
        std::min(AtomsIn(groups), std::ceil(additions / (kMostAdditions * points)));
    level.passes = static_cast<int32_t>(passes);
    level.cost += passes * TransformCost(level.grid);
    // Each addition to a point rounds it, and the transform counts as some tens more.
    constexpr double kRoundoff = 3e-8;
    const double rounding = kRoundoff * kRoundoff * (additions / (3 * passes * points) + 30) *
                            (weight * weight / (passes * points) + squares / 100);
    return {level, groups, rounding / AllowedOnGrid(kRounding, first, level.blur)};
  }

  // The points that a typical atom spans along each axis.
  Vector3 Box(const Group& group, const Level& level) const {
    const Kind& kind = census_.kinds[group.kind];
    const double b = group.mean_b + level.blur;
    const double height = std::sqrt(group.squares / group.atoms) / level.cut;
    const double length =
        2 * std::sqrt(kind.SquaredCut(std::log(height), b) * (b + kind.terms[0].b) / kBPerVariance);
    return {length * level.grid.x * std::sqrt(metric_.xx),
            length * level.grid.y * std::sqrt(metric_.yy),
            length * level.grid.z * std::sqrt(metric_.zz)};
  }

  // Follows the loops of gaussians_simd.cc, in nanoseconds.
  double SpreadingCost(const Group& group, const Vector3& box) const {
    const auto terms = static_cast<double>(census_.kinds[group.kind].terms.size());
    const double sheared = sphere_.cell.alpha == 90 ? group.anisotropic / group.atoms : 1;
    const double vectors = std::max(1.0, 0.45 + pi / 4 * box[1] / 16);
    const double rows = pi / 4 * box[2];
    const double vector = terms * (3 + 5 * sheared) + rows * (2 + 0.2 * terms * sheared);
    return group.atoms * (70 + 15 * terms + box[0] * (25 + 5 * terms + vectors * vector));
  }

  const Sphere& sphere_;
  const Census& census_;
  Symmetric3 metric_;
  double noise_;
  int samples_;                 // That cover the reflections.
  std::vector<double> signal_;  // At each sample.
  double mean_signal_;
};

}  // namespace

std::vector<double> CandidateRates(const Sphere& sphere, const Settings& settings) {
  if (settings.rate) return {*settings.rate};
  // A finer grid needs less blur. It is not tried where its memory would be missed.
  std::vector<double> rates = {1.25};
  if (sphere.Grid(1.5).cells() <= int64_t{1} << 28) rates.push_back(1.5);
  if (sphere.Grid(2).cells() <= int64_t{1} << 23) rates.push_back(2);
  return rates;
}

Levels ChooseLevels(const Sphere& sphere, const Scatterers& scatterers,
                    std::span<const int32_t> members, const Settings& settings) {
  const Census census(sphere, scatterers, members);
  const std::vector<double> rates = CandidateRates(sphere, settings);
  if (census.members.empty()) return {.rate = rates[0]};

  const Chooser chooser(sphere, census, settings.noise.value_or(kDefaultNoise));
  Choice choice;
  for (const double rate : rates) {
    Choice next = chooser.Choose(rate);
    if (rate == rates[0] || next.BetterThan(choice)) choice = std::move(next);
  }

  Levels result = {.rate = choice.rate, .cost = choice.cost, .mean_weight = census.MeanWeight()};
  for (const Kind& kind : census.kinds) result.kinds.push_back(kind.terms);
  std::vector<int32_t> level_of_rung(kRungs, -1);
  std::vector<double> log_cuts;
  for (const Candidate& candidate : choice.levels) {
    if (candidate.level.grid.cells() == 0) continue;
    for (const Group& group : candidate.groups) level_of_rung[group.rung] = std::ssize(log_cuts);
    result.levels.push_back(candidate.level);
    log_cuts.push_back(std::log(candidate.level.cut));
  }
  result.atoms.reserve(census.members.size());
  for (const Member& member : census.members) {
    const int32_t level = level_of_rung[member.bin >> kBinBitsPerRung];
    if (level < 0) continue;
    const Scatterer& atom = scatterers.atoms[member.index];
    const double log_height = std::log(std::fabs(atom.occupancy)) - log_cuts[level];
    const double b = member.b.most + result.levels[level].blur;
    result.atoms.push_back(
        {member.index, level, census.kinds[atom.kind].SquaredCut(log_height, b)});
  }
  return result;
}

}  // namespace hearth::diffuse

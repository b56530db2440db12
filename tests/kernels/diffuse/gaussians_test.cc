// The tables are held to cctbx, and the grids of Gaussians to the direct sum.

#include "kernels/diffuse/gaussians.h"

#include <numbers>
#include <random>

#include "hwy/targets.h"
#include "kernels/diffuse/form_factor_tables.h"
#include "kernels/diffuse/gaussian_terms.h"
#include "tests/kernels/diffuse/cases.h"

namespace hearth::diffuse {
namespace {

using ::absl::StatusCode;
using testing::FailsWith;
using enum FormFactorTable;

constexpr std::array kTables = {kIt92, kNGaussian, kWk1995, kElectron, kNeutron};
constexpr double kUPerB = 1 / (8 * std::numbers::pi * std::numbers::pi);
constexpr Settings kGaussian = {.path = Path::kGaussian};

// cctbx 2025.11 at |s|^2 = 0.5, in the order of kTables.
TEST(FormFactors, AreCctbxs) {
  const std::vector<std::pair<int, std::array<double, 5>>> elements = {
      {1, {0.24255457, 0.24252695, 0.24296254, 0.15775785, -3.739}},
      {7, {2.7223719, 2.7187617, 2.7224090, 0.81957600, 9.36}},
      {26, {15.124712, 15.123189, 15.124299, 2.0802216, 9.45}}};
  for (const auto& [number, expected] : elements) {
    for (size_t i = 0; i < kTables.size(); ++i) {
      ASSERT_OK_AND_ASSIGN(const FormFactor f, LookUpFormFactor(kTables[i], number));
      EXPECT_NEAR(f.At(0.5) / expected[i], 1, 1e-6) << number << " in " << TableName(kTables[i]);
    }
  }
}

TEST(FormFactors, CountTheElectronsOfEveryElement) {
  for (const FormFactorTable table : {kIt92, kNGaussian, kWk1995}) {
    for (int number = 1; number <= 98; ++number) {
      EXPECT_NEAR(LookUpFormFactor(table, number)->At(0), number, 0.4) << TableName(table);
    }
  }
}

TEST(FormFactors, TellDeuteriumFromHydrogenOnlyForNeutrons) {
  EXPECT_EQ(LookUpFormFactor(kNeutron, 1, /*deuterium=*/true)->At(1), 6.671);
  for (const FormFactorTable table : {kIt92, kNGaussian, kWk1995, kElectron}) {
    EXPECT_TRUE(*LookUpFormFactor(table, 1, /*deuterium=*/true) == *LookUpFormFactor(table, 1));
  }
}

TEST(FormFactors, ThatATableLacksAreErrors) {
  for (const FormFactorTable table : kTables) {
    EXPECT_TRUE(FailsWith(LookUpFormFactor(table, 99), StatusCode::kInvalidArgument, "for Es"));
    EXPECT_FALSE(LookUpFormFactor(table, 0).ok());
  }
  EXPECT_TRUE(FailsWith(LookUpFormFactor(kNeutron, 84), StatusCode::kInvalidArgument,
                        "the neutron table has no form factor for Po"));
}

TEST(FormFactors, AreFoundByTheNameOfTheirTable) {
  for (const FormFactorTable table : kTables) EXPECT_EQ(*ParseTableName(TableName(table)), table);
  EXPECT_EQ(*ParseTableName("IT1992"), kIt92);
  EXPECT_TRUE(FailsWith(ParseTableName("it93"), StatusCode::kInvalidArgument, "choose it92"));
}

TEST(FormFactors, AreFollowedByTheirFewestTerms) {
  std::mt19937 random(1);
  std::uniform_real_distribution<double> uniform(0, 1);
  for (int trial = 0; trial < 200; ++trial) {
    const int number = 1 + static_cast<int>(random() % 83);
    const FormFactor f = *LookUpFormFactor(kTables[trial % kTables.size()], number);
    const double d_min = 0.4 * std::pow(50, uniform(random));
    const std::vector<GaussianTerm> terms = FewestTerms(f, d_min);
    for (int sample = 0; sample < 10; ++sample) {
      const double s_squared = std::pow(uniform(random) / d_min, 2);
      double sum = 0;
      for (const GaussianTerm& term : terms) sum += term.a * std::exp(-term.b * s_squared / 4);
      ASSERT_NEAR(sum / f.At(s_squared), 1, kTermsTolerance) << "trial " << trial;
    }
  }
  for (const int number : {1, 6, 7, 8}) {
    EXPECT_LE(FewestTerms(*LookUpFormFactor(kNGaussian, number), 2).size(), 3) << number;
  }
}

struct Recipe {
  Cell cell;
  double d_min = 1.5;
  int atoms = 8;
  double least_b = 2;
  double most_b = 40;
  bool anisotropic = false;  // Every other atom, with three B in that range.
  FormFactorTable table = kIt92;
  int step = 1;
  unsigned seed = 1;
};

// Has these B along three axes that are turned about z and then about x.
Symmetric3 Ellipsoid(const Vector3& b, double first, double second) {
  const Matrix3 about_z = {
      {{std::cos(first), -std::sin(first), 0}, {std::sin(first), std::cos(first), 0}, {0, 0, 1}}};
  const Matrix3 about_x = {{{1, 0, 0},
                            {0, std::cos(second), -std::sin(second)},
                            {0, std::sin(second), std::cos(second)}}};
  return Transformed(Product(about_x, about_z), {kUPerB * b[0], kUPerB * b[1], kUPerB * b[2]});
}

// Of H, C, N and Na, which has the widest term.
Case Make(const Recipe& recipe) {
  std::mt19937 random(recipe.seed);
  const auto between = [&](double low, double high) {
    return std::uniform_real_distribution<double>(low, high)(random);
  };
  const auto b = [&] {
    return recipe.least_b + (recipe.most_b - recipe.least_b) * std::pow(between(0, 1), 3);
  };
  Case c{{recipe.cell}, IndicesTo(recipe.cell, recipe.d_min, recipe.step)};
  for (const int number : {1, 6, 7, 11}) {
    c.scatterers.form_factors.push_back(*LookUpFormFactor(recipe.table, number));
  }
  for (int i = 0; i < recipe.atoms; ++i) {
    Scatterer atom = {.kind = i / 2 % 4, .occupancy = between(0.2, 1), .b = b()};
    if (recipe.anisotropic && i % 2 == 1) {
      atom.u = Ellipsoid({b(), b(), b()}, between(0, 3), between(0, 3));
    }
    c.scatterers.atoms.push_back(atom);
    for (int axis = 0; axis < 3; ++axis) c.xyz.push_back(between(-200, 200));
  }
  return c;
}

class Gaussians : public StructureFactors {
 protected:
  // Overall, at the worst reflection, and in each of ten shells.
  void ExpectExact(const Case& c, const Settings& settings = kGaussian) {
    const Values found = Compute(c, settings);
    const Values exact = Exact(c);
    ExpectAccurate(found, exact);
    const Symmetric3 metric = c.crystal.cell.ReciprocalMetric();
    std::vector<std::pair<double, size_t>> order;
    order.reserve(c.indices.size());
    for (const Miller& index : c.indices) order.emplace_back(metric.At(index), order.size());
    std::sort(order.begin(), order.end());
    for (size_t shell = 0; shell < 10; ++shell) {
      double error = 0;
      double total = 0;
      for (size_t i = shell * order.size() / 10; i < (shell + 1) * order.size() / 10; ++i) {
        error += std::abs(found[order[i].second] - exact[order[i].second]);
        total += std::abs(exact[order[i].second]);
      }
      EXPECT_LE(error, 1e-3 * total) << "in shell " << shell;
    }
  }

  Values ByThePlainForm(const Case& c) {
    const Reflections list = MakeReflections(stream(), c.crystal, c.indices).value();
    const Plan plan = PlanFor(c, kGaussian).value();
    const Buffer<double> xyz = stream().ToDevice(c.xyz);
    const Buffer<Fractional> places = Fractionalise(stream(), FrameOf(c, xyz), plan.atoms);
    Buffer<SpectrumRow> spectrum = stream().AllocateZeros<SpectrumRow>(list.layout.rows);
    Buffer<Complex> f = stream().Allocate<Complex>(list.size());
    AddGaussiansPlainly(stream(), *plan.gaussians, list.layout, places, spectrum);
    Collapse(stream(), list, spectrum, f);
    return ReadValues(f);
  }
};

TEST_P(Gaussians, AreExactForAnisotropicAtomsInAnObliqueCell) {
  const Case c =
      Make({.cell = {7.3, 11, 12, 72, 101, 112}, .d_min = 2.2, .atoms = 6, .anisotropic = true});
  ExpectExact(c);
  ExpectAccurate(ByThePlainForm(c), Exact(c));
}

TEST_P(Gaussians, WrapManyTimesInAThinCell) {
  ExpectExact(Make({.cell = {2.1, 17, 3.2}, .d_min = 2, .atoms = 2}));
}

// More than a warp of them are in one bin.
TEST_P(Gaussians, AddUpWhenPiledOnOnePoint) {
  Case c = Make({.cell = {12, 12, 12}, .d_min = 4, .atoms = 35, .table = kNeutron});
  std::ranges::fill(c.xyz, -1e-14);
  ExpectExact(c);
}

TEST_P(Gaussians, OfNoOccupancyGiveZeros) {
  Case c = Make({.cell = {5, 5, 5}});
  for (Scatterer& atom : c.scatterers.atoms) atom.occupancy = 0;
  EXPECT_TRUE(Compute(c, kGaussian) == Values(c.indices.size()));
}

TEST_P(Gaussians, ThatSpanThousandsOfPointsAreRefused) {
  Case c = Make({.cell = {9, 9, 9}});
  c.scatterers.atoms[4].u = Ellipsoid({5, 1e8, 5}, 0, 0);
  EXPECT_TRUE(FailsWith(PlanFor(c, kGaussian), StatusCode::kInvalidArgument,
                        "the B or U of scatterer 5 spreads it over"));
}

HEARTH_ON_EVERY_DEVICE(Gaussians);

using LargerGaussians = Gaussians;

TEST_P(LargerGaussians, AreExactAndWithinTheirFootprintInRandomCases) {
  std::mt19937 random(2);
  std::uniform_real_distribution<double> uniform(0, 1);
  for (unsigned seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    const double d_min = 0.6 * std::pow(8, uniform(random));
    const auto edge = [&] { return 3 * d_min * std::pow(5, uniform(random)); };
    const auto angle = [&] { return seed % 3 == 0 ? 90 : 62 + 56 * uniform(random); };
    const Cell cell = {edge(), edge(), edge(), angle(), angle(), angle()};
    const double least_b = 20 * d_min * d_min * (uniform(random) - 0.3);
    const Case c = Make({.cell = cell,
                         .d_min = d_min,
                         .atoms = 30,
                         .least_b = least_b,
                         .most_b = least_b + d_min * d_min * std::pow(300, uniform(random)),
                         .anisotropic = seed % 2 == 1,
                         .table = kTables[seed % kTables.size()],
                         .step = 1 + static_cast<int>(cell.Volume() / std::pow(d_min, 3) / 200),
                         .seed = seed});
    stream().ResetPeak();
    Compute(c, kGaussian);
    ASSERT_OK_AND_ASSIGN(const Footprint footprint,
                         EstimateFootprint(stream().kind(), c.crystal, d_min, 30, kGaussian));
    const int64_t own = 8 * std::ssize(c.xyz) + 8 * std::ssize(c.indices);
    EXPECT_LE(stream().peak_bytes() - own, footprint.resident_bytes + footprint.scratch_bytes);
    ExpectExact(c);
  }
}

TEST_P(LargerGaussians, AreExactForPointAtomsOfEitherSign) {
  Case c = Make(
      {.cell = {13, 11, 12}, .atoms = 40, .least_b = 0, .most_b = 0, .table = kNeutron, .step = 3});
  ExpectExact(c);
  c.scatterers.atoms[3].occupancy = -2;
  c.scatterers.atoms[5].b = -30;
  ExpectExact(c);
}

// As a collapsed supercell's are. Each point is added to about 100,000 times.
TEST_P(LargerGaussians, AreExactWhenThousandsShareASmallCell) {
  ExpectExact(Make({.cell = {4, 5, 4.5}, .d_min = 2, .atoms = 6000, .least_b = 30, .most_b = 33}));
}

TEST_P(LargerGaussians, AreExactForAnyU) {
  // One that is not positive definite, a needle and a disc.
  for (const Vector3& b : {Vector3{-15, 30, 4}, Vector3{3, 6000, 3}, Vector3{900, 0, 700}}) {
    SCOPED_TRACE(b[1]);
    Case c = Make({.cell = {13, 15, 14, 90, 97, 90}, .atoms = 4, .step = 5});
    c.scatterers.atoms[2].u = Ellipsoid(b, 0.3, 0.8);
    ExpectExact(c);
  }
}

TEST_P(LargerGaussians, TakeUInTheAxesOfAScaleMatrix) {
  Case c = Make({.cell = {9, 12, 10}, .anisotropic = true, .step = 2});
  const Matrix3 turned = {{{0, 0.6, 0.8}, {1.05, 0, 0}, {0, 0.8, -0.6}}};
  c.scatterers.u_to_fractional = Product(c.crystal.cell.ToFractional(), turned);
  ExpectExact(c);
}

TEST_P(LargerGaussians, AreExactAtEachRate) {
  const Case c = Make({.cell = {7, 8, 9}, .d_min = 2, .least_b = 0, .most_b = 9});
  for (const double rate : {Settings::kLeastRate, 2.5, 5.0}) {
    SCOPED_TRACE(rate);
    const Settings settings = {.path = Path::kGaussian, .rate = rate};
    ExpectExact(c, settings);
    EXPECT_GE(PlanFor(c, settings)->grid.z, 2 * rate * 9 / 2);
    EXPECT_LE(PlanFor(c, settings)->grid.z, 2 * rate * 9 / 2 * 1.2);
  }
}

TEST_P(LargerGaussians, OfWideBGoOnMoreGridsAsTheNoiseAllows) {
  const Case c = Make({.cell = {25, 22, 27}, .d_min = 2, .atoms = 100, .most_b = 900, .step = 11});
  const Settings one_grid = {.path = Path::kGaussian, .noise = 0};
  const Settings rough = {.path = Path::kGaussian, .noise = 0.01};
  ExpectExact(c);
  ExpectExact(c, one_grid);
  EXPECT_GT(PlanFor(c, kGaussian)->gaussian_grids, 1);
  EXPECT_EQ(PlanFor(c, one_grid)->gaussian_grids, 1);
  EXPECT_LT(PlanFor(c, kGaussian)->cost, PlanFor(c, one_grid)->cost);
  EXPECT_LT(PlanFor(c, rough)->cost, PlanFor(c, kGaussian)->cost);
  EXPECT_LT(R(Compute(c, rough), Exact(c)), *rough.noise);
}

TEST_P(LargerGaussians, AreExactForHugeB) {
  Case c = Make({.cell = {20, 14, 17}, .d_min = 2, .step = 2});
  c.scatterers.atoms[2].b = 2000;
  c.scatterers.atoms[6].b = 1e30;
  ExpectExact(c);
  // Now only the first few reflections are within the range of a float.
  for (Scatterer& atom : c.scatterers.atoms) atom.b += 5000;
  ExpectAccurate(Compute(c, kGaussian), Exact(c));
}

HEARTH_ON_FAST_DEVICES(LargerGaussians);

using CpuGaussians = Gaussians;

TEST_P(CpuGaussians, HaveTheSameBitsOnAnyNumberOfThreads) {
  const Case c = Make({.cell = {29, 28, 31}, .atoms = 700, .anisotropic = true, .step = 19});
  Reopen({.threads = 1});
  const Values first = Compute(c, kGaussian);
  for (const int threads : {2, 7}) {
    Reopen({.threads = threads});
    EXPECT_TRUE(Compute(c, kGaussian) == first) << threads;
  }
}

// At this resolution a form factor keeps more terms than are summed at once.
TEST_P(CpuGaussians, MatchThePlainFormOnEveryTarget) {
  const Case c = Make({.cell = {5, 4, 6, 90, 104, 90},
                       .d_min = 0.7,
                       .most_b = 9,
                       .anisotropic = true,
                       .table = kNGaussian,
                       .step = 3});
  const Values plain = ByThePlainForm(c);
  ExpectAccurate(plain, Exact(c));
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    EXPECT_LT(R(Compute(c, kGaussian), plain), 3e-5) << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
}

HEARTH_ON_DEVICES(CpuGaussians, DeviceKind::kCpu);

}  // namespace
}  // namespace hearth::diffuse

// What needs no box: abundances, recombination rates and the global run.

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <random>
#include <string>
#include <vector>

#include "kernels/reion/abundance.h"
#include "kernels/reion/global.h"
#include "kernels/reion/recombination.h"
#include "tests/kernels/reion/reference.h"
#include "tests/support/csv.h"
#include "tests/support/device_test.h"
#include "tests/support/files.h"

namespace hearth::reion {
namespace {

using testing::CsvRow;
using testing::FailsWith;

std::vector<CsvRow> Table(const std::string& name) {
  return testing::ReadCsv(testing::ReferencePath("reionization/" + name + ".csv"));
}

constexpr SourceParameters kUnitEfficiency = {.model = SourceModel::kConstantEfficiency,
                                              .efficiency = 1};

TEST(HaloDensity, Matches21cmFastForEachMassFunction) {
  REQUIRE_REFERENCE();
  using enum MassFunction;
  const std::map<std::string, MassFunction> functions = {
      {"PS", kPs},       {"ST", kSt},         {"WATSON", kWatson}, {"WATSON-Z", kWatsonZ},
      {"DELOS", kDelos}, {"REED07", kReed07}, {"YUNG24", kYung24}};
  int compared = 0;
  for (const CsvRow& row : Table("functions/mass_function")) {
    const double z = row.at("z");
    const double mass = row.at("M");
    // Rarer halos magnify the error of 21cmFAST's own table of sigma.
    if (kCriticalOverdensity / (Planck().Growth(z) * Planck().Sigma(mass)) >= 6) continue;
    ++compared;
    for (const auto& [name, function] : functions) {
      EXPECT_NEAR(HaloDensity(Planck(), function, z, mass) / row.at(name), 1, 2e-3)
          << name << " at z = " << z << ", M = " << mass;
    }
  }
  EXPECT_GT(compared, 25);
}

TEST(VirialMass, Matches21cmFast) {
  REQUIRE_REFERENCE();
  for (const CsvRow& row : Table("functions/growth")) {
    EXPECT_NEAR(VirialMass(Planck(), row.at("z"), 1e4, 0.59) / row.at("M_atomic"), 1, 1e-4);
  }
}

TEST(Abundance, MeansMatch21cmFast) {
  REQUIRE_REFERENCE();
  const Abundance sharp(Planck(), kUnitEfficiency, Threshold::kIonising);
  const Abundance park(Planck(), {}, Threshold::kIonising);
  for (const CsvRow& row : Table("functions/collapsed_fraction")) {
    const double z = row.at("z");
    EXPECT_NEAR(sharp.Mean(Weight::kIonising, z) / row.at("f_coll"), 1, 2e-3) << z;
    EXPECT_NEAR(park.Mean(Weight::kIonising, z) / row.at("F_ion"), 1, 2e-3) << z;
    EXPECT_NEAR(park.Mean(Weight::kStars, z) / row.at("F_star"), 1, 2e-3) << z;
  }
}

TEST(Abundance, ConditionalsMatch21cmFast) {
  REQUIRE_REFERENCE();
  const Abundance sharp(Planck(), kUnitEfficiency, Threshold::kIonising);
  const Abundance park(Planck(), {}, Threshold::kIonising);
  for (const CsvRow& row : Table("functions/conditional")) {
    const auto at = [&](const Abundance& abundance, Weight weight) {
      return abundance.Conditional(weight, row.at("z"), row.at("R"))(row.at("delta"));
    };
    SCOPED_TRACE(::testing::PrintToString(row));
    EXPECT_NEAR(at(sharp, Weight::kIonising) / row.at("f_coll_EPS"), 1, 2e-3);
    EXPECT_NEAR(at(park, Weight::kIonising) / row.at("F_ion"), 1, 2e-3);
    EXPECT_NEAR(at(park, Weight::kStars) / row.at("F_star"), 1, 2e-3);
  }
}

// A weight of 1 above a sharp least mass, given to the model that integrates over mass.
Abundance FlatWeight(MassFunction function) {
  return {Planck(),
          {.mass_function = function,
           .f_star10 = 1,
           .alpha_star = 0,
           .turnover_mass = 1,
           .threshold_is_mass = false},
          Threshold::kIonising};
}

// The variance that lies between a region and the least halo, at `z`.
double Excess(const Abundance& abundance, double z, double radius) {
  return std::pow(Planck().Growth(z), 2) * (Planck().Variance(abundance.MinimumMass(z)) -
                                            Planck().Variance(Planck().MassOfRadius(radius)));
}

TEST(Abundance, AFlatWeightIntegratesToTheErrorFunctionUpToTheBarrier) {
  const Abundance flat = FlatWeight(MassFunction::kPs);
  for (const double z : {5.0, 20.0}) {
    for (const double radius : {0.2, 1.0, 30.0, 500.0}) {
      const ConditionalTable table = flat.Conditional(Weight::kStars, z, radius);
      for (int step = 0; step < 200; ++step) {
        const double delta = -1 + (0.99 * kCriticalOverdensity + 1) * (step + 0.9) / 200;
        const double exact =
            std::erfc((kCriticalOverdensity - delta) / std::sqrt(2 * Excess(flat, z, radius)));
        if (exact < 1e-9) continue;
        ASSERT_NEAR(table(delta) / exact, 1, 5e-4) << z << " " << radius << " " << delta;
      }
      EXPECT_FLOAT_EQ(table(1.68f), 1);
    }
  }
}

TEST(Abundance, DelosIntegratesToItsOwnMultiplicity) {
  const Abundance flat = FlatWeight(MassFunction::kDelos);
  const ConditionalTable table = flat.Conditional(Weight::kStars, 9, 2);
  for (const double delta : {-0.7, 0.1, 1.2}) {
    const double least_nu = (1.5 - delta) / std::sqrt(Excess(flat, 9, 2));
    double exact = 0;
    for (int step = 0; step < 5000; ++step) {
      const double nu = least_nu * std::exp((step + 0.5) * 1e-3);
      exact += 1e-3 * 0.519 * std::pow(nu, 0.582) * std::exp(-0.469 * nu * nu);
    }
    EXPECT_NEAR(table(delta) / exact, 1, 5e-4) << delta;
  }
}

TEST(Abundance, TheRateIsTheSlopeOfTheErrorFunction) {
  const Abundance sharp(Planck(), kUnitEfficiency, Threshold::kXRay);
  const ConditionalTable rate = sharp.ConditionalRate(Weight::kIonising, 11, 3);
  for (const double delta : {-0.9, 0.0, 0.8, 1.5}) {
    const auto at = [&](double z) {
      return std::erfc((kCriticalOverdensity - delta) / std::sqrt(2 * Excess(sharp, z, 3)));
    };
    EXPECT_NEAR(rate(delta) / ((at(10.999) - at(11.001)) / 0.002), 1, 5e-4) << delta;
  }
  EXPECT_EQ(rate(1.7f), 0);
}

TEST(Abundance, ARegionLighterThanTheLeastHaloHoldsNone) {
  for (const SourceParameters& sources : {SourceParameters{}, kUnitEfficiency}) {
    const Abundance abundance(Planck(), sources, Threshold::kIonising);
    const ConditionalTable table = abundance.Conditional(Weight::kIonising, 8, 0.01);
    EXPECT_EQ(table(-1), 0);
    EXPECT_EQ(table(5), 0);
  }
}

using GridLookUps = testing::DeviceTest;

TEST_P(GridLookUps, EveryFormGivesTheTablesValuesAndOneTotal) {
  const GridLookUp look_up = {
      .table = Abundance(Planck(), {}, Threshold::kXRay).Conditional(Weight::kStars, 9, 1),
      .growth = 0.9f,
      .times_density = true};
  std::vector<float> density(2 * 4096 + 333);  // Two pieces, each with a tail.
  std::mt19937 random(1);
  std::ranges::generate(density,
                        [&] { return std::uniform_real_distribution(-1.2f, 2.f)(random); });
  std::vector<float> expected;
  double sum = 0;
  float largest = 0;
  for (const float cell : density) {
    const float delta = 0.9f * std::max(cell, -1.0f);
    expected.push_back(look_up.table(delta) * (1 + delta));
    sum += look_up.table(delta);
    largest = std::max(largest, look_up.table(delta));
  }
  const Buffer<float> original = stream().ToDevice(density);
  const GridTotal plain = Read(LookUpGridPlainly(stream(), look_up, original, {}))[0];
  EXPECT_NEAR(plain.sum / sum, 1, 1e-6);
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    Buffer<float> grid = stream().ToDevice(density);
    const GridTotal total = Read(LookUpGrid(stream(), look_up, grid, grid))[0];
    EXPECT_EQ(Read(grid), expected) << hwy::TargetName(target);
    EXPECT_EQ(total.sum, plain.sum) << hwy::TargetName(target);
    EXPECT_EQ(total.largest, largest) << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
}

HEARTH_ON_EVERY_DEVICE(GridLookUps);

TEST(FloatMath, AgreesWithTheStandardLibrary) {
  for (int step = 0; step < 1144; ++step) {
    const float x = -99 + 0.173f * static_cast<float>(step);
    const auto power = static_cast<float>(std::exp2(double{x}));
    ASSERT_NEAR(Exp2(x) / std::exp2(double{x}), 1, 4e-7) << x;
    ASSERT_NEAR(Log2(power) / std::log2(double{power}), 1, 4e-7) << x;
  }
}

TEST(RecombinationRates, Match21cmFast) {
  REQUIRE_REFERENCE();
  const std::vector<float> table = TabulateRecombinations(Planck());
  const RecombinationRates rates{{table.data(), std::ssize(table)}};
  for (const CsvRow& row : Table("functions/recombination")) {
    EXPECT_NEAR(1e-15 * rates(row.at("z"), row.at("Gamma12")) / row.at("rate_per_s"), 1, 1e-3)
        << ::testing::PrintToString(row);
  }
  EXPECT_EQ(rates(8, 0), 0);
  EXPECT_EQ(rates(8, 4e-5f), 0);
}

constexpr Astrophysics kPark19 = {
    .heating = {.enabled = true, .cmb_heating = false, .lyman_alpha_heating = false}};

std::vector<GlobalState> RunByFactor(double factor) {
  std::vector<double> nodes = {5.5};
  while (nodes.back() < 35) nodes.push_back((1 + nodes.back()) * factor - 1);
  std::ranges::reverse(nodes);
  return RunGlobal(Planck(), kPark19, nodes).value();
}

TEST(RunGlobal, Matches21cmFast) {
  REQUIRE_REFERENCE();
  const std::vector<CsvRow> rows = Table("park19_global");
  const std::vector<GlobalState> history = RunByFactor(1.04);
  ASSERT_EQ(history.size(), rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    const GlobalState& ours = history[i];
    SCOPED_TRACE(ours.redshift);
    ASSERT_NEAR(ours.redshift, rows[i].at("z"), 1e-5);
    EXPECT_NEAR(ours.neutral_fraction, rows[i].at("neutral_fraction"), 5e-4);
    EXPECT_NEAR(ours.brightness_temperature, rows[i].at("brightness_temp"), 0.3);
    EXPECT_NEAR(ours.gas.spin_temperature / rows[i].at("spin_temperature"), 1, 5e-3);
    EXPECT_NEAR(ours.gas.kinetic_temperature / rows[i].at("kinetic_temp_neutral"), 1, 5e-3);
    EXPECT_NEAR(ours.gas.ionised_fraction / rows[i].at("xray_ionised_fraction"), 1, 5e-3);
  }
}

// They are the end of the dark ages' absorption, the trough of cosmic dawn and the peak of
// emission. Euler's method is of first order, so each halving of the step halves the change.
TEST(RunGlobal, HasThreeExtremaAndConvergesAsTheStepShrinks) {
  std::vector<double> troughs;
  for (const double factor : {1.02, 1.01, 1.005}) {
    std::vector<double> signal;
    for (const GlobalState& state : RunByFactor(factor)) {
      signal.push_back(state.brightness_temperature);
    }
    int extrema = 0;
    for (size_t i = 2; i < signal.size(); ++i) {
      extrema += (signal[i] - signal[i - 1]) * (signal[i - 1] - signal[i - 2]) < 0 ? 1 : 0;
    }
    EXPECT_EQ(extrema, 3) << factor;
    troughs.push_back(std::ranges::min(signal));
  }
  EXPECT_NEAR((troughs[2] - troughs[1]) / (troughs[1] - troughs[0]), 0.5, 0.15);
}

TEST(ThomsonDepth, Matches21cmFast) {
  REQUIRE_REFERENCE();
  std::vector<double> redshifts;
  std::vector<double> neutral;
  for (const CsvRow& row : Table("park19_history")) {
    if (row.at("node") == 0) continue;
    redshifts.push_back(row.at("z"));
    neutral.push_back(row.at("neutral_fraction"));
  }
  EXPECT_NEAR(ThomsonDepth(Planck(), redshifts, neutral), 0.06261, 2e-5);
}

TEST(LuminosityFunction, CountsEveryShiningHaloOnce) {
  const SourceParameters sources;
  ASSERT_OK_AND_ASSIGN(const auto points, LuminosityFunction(Planck(), sources, 6, 1001));
  double galaxies = 0;
  double halos = 0;
  for (size_t i = 1; i + 1 < points.size(); ++i) {
    const double mass = points[i].halo_mass;
    galaxies += points[i].density * (points[i - 1].magnitude - points[i + 1].magnitude) / 2;
    halos += HaloDensity(Planck(), MassFunction::kSt, 6, mass) *
             std::exp(-sources.turnover_mass / mass) * std::numbers::ln10 / 100;
  }
  EXPECT_NEAR(galaxies / halos, 1, 1e-6);

  // 7.93e7 solar masses of stars, in half of a Hubble time of 1.397e9 years.
  EXPECT_DOUBLE_EQ(points[400].halo_mass, 1e10);
  EXPECT_NEAR(points[400].magnitude, 51.63 - 2.5 * std::log10(7.93e7 / 6.985e8 / 1.15e-28), 0.005);
}

TEST(LuminosityFunction, RefusesModelsThatHaveNone) {
  constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  EXPECT_TRUE(FailsWith(LuminosityFunction(Planck(), kUnitEfficiency, 6, 9), kInvalid, "CONST"));
  EXPECT_TRUE(FailsWith(LuminosityFunction(Planck(), {.alpha_star = -1}, 6, 9), kInvalid, "ALPHA"));
  EXPECT_TRUE(FailsWith(LuminosityFunction(Planck(), {}, 6, 1), kInvalid, "2 points"));
}

}  // namespace
}  // namespace hearth::reion

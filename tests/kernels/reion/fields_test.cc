#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <string>
#include <vector>

#include "kernels/reion/cosmology.h"
#include "tests/support/csv.h"
#include "tests/support/device_test.h"
#include "tests/support/files.h"
#include "tests/support/hdf5.h"

namespace hearth::reion {
namespace {

using std::numbers::pi;
using testing::CsvRow;
using testing::FailsWith;
using testing::ReadCsv;

std::string Reference(const std::string& name) {
  return testing::ReferencePath("reionization/" + name);
}

const Cosmology& Planck() {
  static const Cosmology cosmology = *Cosmology::Create({});
  return cosmology;
}

TEST(Cosmology, PowerMatches21cmFastForEachFit) {
  REQUIRE_REFERENCE();
  const std::map<std::string, Transfer> fits = {{"EH", Transfer::kEisensteinHu},
                                                {"BBKS", Transfer::kBbks},
                                                {"EFSTATHIOU", Transfer::kEfstathiou},
                                                {"WHITE", Transfer::kWhite}};
  for (const auto& [name, transfer] : fits) {
    ASSERT_OK_AND_ASSIGN(const Cosmology cosmology, Cosmology::Create({.transfer = transfer}));
    for (const CsvRow& row : ReadCsv(Reference("functions/power.csv"))) {
      EXPECT_NEAR(cosmology.Power(row.at("k")) / row.at(name), 1, 1e-4) << name << row.at("k");
    }
  }
}

TEST(Cosmology, VarianceMatches21cmFast) {
  REQUIRE_REFERENCE();
  for (const CsvRow& row : ReadCsv(Reference("functions/sigma.csv"))) {
    const double mass = row.at("M");
    EXPECT_NEAR(Planck().Sigma(mass) / row.at("sigma"), 1, 1e-4) << mass;
    EXPECT_NEAR(Planck().VarianceSlope(mass) / row.at("dsigma2_dM"), 1, 1e-4) << mass;
  }
}

TEST(Cosmology, BackgroundMatches21cmFast) {
  REQUIRE_REFERENCE();
  for (const CsvRow& row : ReadCsv(Reference("functions/growth.csv"))) {
    const double z = row.at("z");
    EXPECT_NEAR(Planck().Growth(z) / row.at("D"), 1, 1e-4) << z;
    EXPECT_NEAR(Planck().Distance(z), row.at("distance_Mpc"), 0.005) << z;
    EXPECT_NEAR(Planck().LightconeHubble(z) / row.at("H_lightcone_per_s"), 1, 1e-6) << z;
    EXPECT_NEAR(Planck().RedshiftAt(Planck().Distance(z)), z, 1e-9);
  }
}

// With T = k^2 the power is A k^n, and a sharp window integrates to A k^(n + 3) / (2 pi^2 (n + 3)).
TEST(Cosmology, APowerLawTableGivesTheAnalyticVariance) {
  CosmologyParameters parameters{.spectral_index = 1,
                                 .amplitude = 2e-9,
                                 .transfer = Transfer::kTable,
                                 .variance_filter = Filter::kSharpK};
  for (int row = 0; row < 200; ++row) {
    parameters.table.k.push_back(1e-5 * std::pow(1.1, row));
    parameters.table.matter.push_back(std::pow(parameters.table.k.back(), 2));
  }
  ASSERT_OK_AND_ASSIGN(const Cosmology cosmology, Cosmology::Create(parameters));
  const double mass = cosmology.MassOfRadius(3);
  const double variance = 2e-9 * std::pow(3 * 0.413566994, -4) / 4;
  EXPECT_NEAR(cosmology.Power(0.3) / (2 * pi * pi * 2e-9 * 0.3), 1, 1e-9);
  EXPECT_NEAR(cosmology.Variance(mass) / variance, 1, 1e-4);
  EXPECT_NEAR(cosmology.VarianceSlope(mass) * mass / variance, -4.0 / 3, 1e-4);
}

// Planck's A_s and sigma_8 describe one universe, to the percent to which each is known.
TEST(Cosmology, AClassTableTurnsPlancksAmplitudeIntoItsSigma8) {
  REQUIRE_REFERENCE();
  CosmologyParameters parameters{.amplitude = 2.105e-9, .transfer = Transfer::kTable};
  for (const CsvRow& row : ReadCsv(Reference("Munoz21_transfer.csv"))) {
    parameters.table.k.push_back(row.at("k"));
    parameters.table.matter.push_back(row.at("T_matter"));
  }
  ASSERT_OK_AND_ASSIGN(const Cosmology cosmology, Cosmology::Create(parameters));
  EXPECT_NEAR(cosmology.Sigma(cosmology.MassOfRadius(8 / parameters.h)), 0.8102, 0.008);
  const double end = parameters.table.k.back();
  EXPECT_NEAR(cosmology.Power(2 * end) / cosmology.Power(end * (1 - 1e-9)),
              Planck().Power(2 * end) / Planck().Power(end), 1e-6);
}

TEST(Cosmology, RefusesWhatHasNoVariance) {
  constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  EXPECT_TRUE(FailsWith(Cosmology::Create({.omega_b = 0.5}), kInvalid, "OMb = 0.5"));
  EXPECT_TRUE(FailsWith(Cosmology::Create({.amplitude = 2e-9}), kInvalid, "A_s"));
  EXPECT_TRUE(FailsWith(Cosmology::Create({.transfer = Transfer::kTable}), kInvalid, "0 values"));
  EXPECT_TRUE(FailsWith(
      Cosmology::Create({.transfer = Transfer::kTable, .table = {{1, 3, 2}, {1, 1, 1}}}), kInvalid,
      "row 3"));
}

}  // namespace
}  // namespace hearth::reion

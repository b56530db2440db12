#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>
#include <string>
#include <vector>

#include "hwy/highway.h"
#include "kernels/reion/cosmology.h"
#include "kernels/reion/initial.h"
#include "kernels/reion/perturb.h"
#include "kernels/reion/windows.h"
#include "tests/kernels/reion/reference.h"
#include "tests/kernels/reion/slow_fields.h"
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
using testing::ReadFloats;
using testing::RmsError;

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

// From 21cmFAST 4.2's evaluate_sigma, with FILTER=gaussian.
TEST(Cosmology, AGaussianWindowHoldsAGaussiansMass) {
  const Cosmology cosmology = *Cosmology::Create({.variance_filter = Filter::kGaussian});
  EXPECT_NEAR(cosmology.Sigma(1e8) / 7.457941, 1, 1e-4);
  EXPECT_NEAR(cosmology.Sigma(1e11) / 3.873318, 1, 1e-4);
  EXPECT_NEAR(cosmology.Sigma(1e14) / 1.355285, 1, 1e-4);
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
  EXPECT_TRUE(
      FailsWith(Cosmology::Create({.transfer = Transfer::kTable, .table = {{1, 3, 2}, {1, 1, 1}}}),
                kInvalid, "row 3"));
}

class Fields : public testing::DeviceTest {
 protected:
  InitialConditions Start(const Box& box, const DisplacementOptions& options,
                          const slow::Field& density) {
    return MakeInitialConditions(stream(), box, options, stream().ToDevice(density), [](double) {});
  }

  // Against the obvious method, and within the planned memory.
  void CheckInitial(const Box& box, bool on_fine_grid) {
    const DisplacementOptions options{.on_fine_grid = on_fine_grid};
    const slow::Field density = slow::Noise(box.fine_cells(), 5);
    stream().ResetPeak();
    const InitialConditions initial = Start(box, options, density);
    EXPECT_EQ(initial.bytes(), InitialFootprint(box, options).resident_bytes);
    EXPECT_LE(stream().peak_bytes(), InitialFootprint(box, options).peak_bytes);

    EXPECT_LT(RmsError(Read(initial.density), slow::Downsample(box, density)), 1e-5);
    const auto expected = [&](const slow::Field& field, int axis) {
      const slow::Field fine = slow::Displacement(box, slow::Fine(box), field, axis);
      return on_fine_grid ? fine : slow::Downsample(box, fine);
    };
    const slow::Field source = slow::SecondOrderSource(box, density);
    for (int axis = 0; axis < 3; ++axis) {
      EXPECT_LT(RmsError(Read(initial.first_order[axis]), expected(density, axis)), 1e-5) << axis;
      EXPECT_LT(RmsError(Read(initial.second_order[axis]), expected(source, axis)), 1e-5) << axis;
    }
  }

  void CheckPerturbed(const Box& box, bool on_fine_grid, float amplitude) {
    const DisplacementOptions options{.on_fine_grid = on_fine_grid};
    const slow::Field density = slow::Noise(box.fine_cells(), amplitude);
    const InitialConditions initial = Start(box, options, density);
    stream().ResetPeak();
    const PerturbedField field = Perturb(stream(), Planck(), initial, {}, 2);
    EXPECT_EQ(field.bytes(), PerturbedFootprint(box, options).resident_bytes);
    EXPECT_LE(stream().peak_bytes() - initial.bytes(), PerturbedFootprint(box, options).peak_bytes);

    std::array<slow::Field, 3> first;
    std::array<slow::Field, 3> second;
    for (int axis = 0; axis < 3; ++axis) {
      first[axis] = Read(initial.first_order[axis]);
      second[axis] = Read(initial.second_order[axis]);
    }
    const double start = Planck().Growth(300);
    const double now = Planck().Growth(2);
    const GridShape grid = on_fine_grid ? slow::Fine(box) : slow::Coarse(box);
    slow::Field evolved = slow::CloudInCell(
        box, grid, [&](int sample) { return 1 + start * density[sample]; },
        [&](int axis, int cell) {
          return (now - start) * first[axis][cell] +
                 3 * (now * now - start * start) / 7 * second[axis][cell];
        });
    slow::Field velocity = slow::Displacement(box, grid, evolved, 2);
    if (on_fine_grid) {
      evolved = slow::Downsample(box, evolved);
      velocity = slow::Downsample(box, velocity);
    }
    for (float& value : evolved) value = std::max(value, -1.0F);
    for (float& value : velocity) value *= static_cast<float>(Planck().GrowthRate(2));
    EXPECT_LT(RmsError(Read(field.density), evolved), 1e-5);
    EXPECT_LT(RmsError(Read(field.velocity_z), velocity), 1e-5);
  }
};

// The lengths cover every radix, tails of vectors, a prime that FFTW takes, and both kinds of
// table.
TEST_P(Fields, FiltersMatchTheSlowTransform) {
  const std::map<Filter, double (*)(double)> filters = {
      {Filter::kTopHat, slow::TopHat},
      {Filter::kSharpK, [](double x) { return 0.413566994 * x <= 1 ? 1.0 : 0.0; }},
      {Filter::kGaussian, [](double x) { return std::exp(-std::pow(0.643 * x, 2) / 2); }}};
  const std::vector<double> radii = {1.1, 4};
  for (const auto& [n, nz] : {std::pair{1, 1}, {5, 35}, {6, 32}, {11, 4}, {36, 2}}) {
    const Box box{n, nz, n, nz, 1.0 * n, 1.0 * nz};
    const slow::Field field = slow::Noise(box.cells(), 1);
    const Spectrum spectrum = Transform(stream(), box, stream().ToDevice(field).span());
    EXPECT_LE(spectrum.bytes(), SpectrumBytes(box));
    Buffer<float> out = stream().Allocate<float>(box.cells());
    for (const auto& filter : filters) {
      const Windows windows = MakeWindows(stream(), box, filter.first, radii);
      EXPECT_EQ(windows.bytes(), WindowsBytes(box, 2));
      const int radius = filter.first == Filter::kSharpK ? 1 : 0;
      FilterField(stream(), box, spectrum, windows, radius, out);
      const auto window = [&](const slow::Vector& k) {
        return filter.second(slow::Norm(k) * radii[radius]);
      };
      EXPECT_LT(RmsError(Read(out), slow::Multiply(box, slow::Coarse(box), field, window)), 2e-6)
          << n << " x " << nz;
    }
  }
}

TEST_P(Fields, InitialConditionsMatchTheSlowMethod) {
  CheckInitial({4, 6, 8, 12, 10, 15}, false);
  CheckInitial({3, 3, 9, 9, 10, 10}, false);
  CheckInitial({4, 4, 6, 6, 10, 10}, false);
  CheckInitial({6, 6, 6, 6, 10, 10}, false);
  CheckInitial({3, 3, 6, 6, 10, 10}, true);
}

TEST_P(Fields, PerturbedFieldsMatchParticlesDepositedOneByOne) {
  CheckPerturbed({3, 4, 9, 12, 9, 12}, false, 10);
  CheckPerturbed({5, 5, 7, 7, 10, 10}, false, 30);   // Blocks go round the box.
  CheckPerturbed({18, 1, 36, 2, 18, 1}, false, 3);   // Several slabs.
  CheckPerturbed({1, 19, 3, 57, 2, 38}, false, 10);  // Whole vectors and a tail.
  CheckPerturbed({3, 3, 6, 6, 10, 10}, true, 5);
}

TEST_P(Fields, ANanInTheDensityReachesTheResultAndNoIndex) {
  const Box box{4, 4, 8, 8, 10, 10};
  slow::Field density = slow::Noise(box.fine_cells(), 1);
  density[17] = std::nanf("");
  EXPECT_TRUE(
      std::isnan(Read(Perturb(stream(), Planck(), Start(box, {}, density), {}, 8).density)[0]));
}

TEST_P(Fields, InitialAndPerturbedFieldsMatch21cmFast) {
  REQUIRE_REFERENCE();
  const auto expect = [&](const Buffer<float>& ours, const std::string& file,
                          const std::string& name, double limit) {
    EXPECT_LT(RmsError(Read(ours), ReadFloats(Reference(file), name)), limit) << name;
  };
  const slow::Field density = ReadFloats(Reference("initial.h5"), "hires_density");
  const InitialConditions initial = Start(kReferenceBox, {}, density);
  expect(initial.density, "initial.h5", "lowres_density", 1e-5);
  for (int axis = 0; axis < 3; ++axis) {
    const std::string name = std::string("lowres_v") + "xyz"[axis];
    expect(initial.first_order[axis], "initial.h5", name, 1e-5);
    expect(initial.second_order[axis], "initial.h5", name + "_2LPT", 1e-5);
  }
  for (const int z : {18, 10, 8}) {
    const PerturbedField field = Perturb(stream(), Planck(), initial, {}, z);
    expect(field.density, "perturbed.h5", "z" + std::to_string(z) + "/density", 1e-5);
    expect(field.velocity_z, "perturbed.h5", "z" + std::to_string(z) + "/velocity_z", 2e-4);
  }

  if (stream().kind() == DeviceKind::kStrict) return;  // Smaller boxes check its variants.
  const auto variant = [&](const DisplacementOptions& options, double smoothing) {
    return Perturb(stream(), Planck(), Start(kReferenceBox, options, density),
                   {.smoothing = smoothing}, 8);
  };
  expect(variant({Perturbation::kZeldovich}, 0).density, "perturbed.h5", "z8_zeldovich/density",
         1e-5);
  expect(variant({Perturbation::kLinear}, 0).density, "perturbed.h5", "z8_linear/density", 1e-5);
  expect(variant({}, 0.2).density, "perturbed.h5", "z8_smoothed/density", 1e-5);
  const PerturbedField fine = variant({.on_fine_grid = true}, 0);
  expect(fine.density, "perturbed.h5", "z8_highres/density", 1e-5);
  expect(fine.velocity_z, "perturbed.h5", "z8_highres/velocity_z", 2e-4);
}

TEST_P(Fields, ADrawnFieldHasTheLinearPower) {
  const Box box{16, 24, 16, 24, 100, 150};
  const Buffer<float> drawn = DrawDensity(stream(), Planck(), box, 7);
  const slow::Field density = Read(drawn);
  const std::vector<slow::Mode> modes =
      slow::Dft(slow::Fine(box), {density.begin(), density.end()}, -1);
  EXPECT_LT(std::abs(modes[0]) / std::abs(modes[1]), 1e-4);

  // Shells of |k|, and then the planes in which the modes pair up.
  std::map<int, std::vector<double>> ratios;
  for (int cell = 1; cell < box.cells(); ++cell) {
    const double k = slow::Norm(slow::WaveVector(box, slow::Fine(box), cell));
    const double ratio =
        std::norm(modes[cell]) * 1.5e6 / std::pow(box.cells(), 2) / Planck().Power(k);
    ratios[std::min(4, static_cast<int>(k / 0.15))].push_back(ratio);
    const auto [x, y, z] = slow::Indices(slow::Fine(box), cell);
    if (y % 8 == 0) ratios[-1].push_back(ratio);
    if (z % 12 == 0) ratios[-2].push_back(ratio);
  }
  for (const auto& [group, values] : ratios) {
    const auto count = static_cast<double>(values.size());
    EXPECT_NEAR(std::reduce(values.begin(), values.end()) / count, 1, 3 * std::sqrt(2 / count))
        << group;
  }
  EXPECT_GT(RmsError(Read(DrawDensity(stream(), Planck(), box, 8)), density), 1);
}

TEST_P(Fields, ASeedGivesTheCpusFieldOnEveryDevice) {
  const Box box{5, 6, 10, 12, 20, 24};
  ASSERT_OK_AND_ASSIGN(const auto cpu, Device::Open("cpu"));
  const auto other = cpu->NewStream();
  ASSERT_OK_AND_ASSIGN(const slow::Field expected,
                       other->ToHost(DrawDensity(*other, Planck(), box, 3)));
  EXPECT_LT(RmsError(Read(DrawDensity(stream(), Planck(), box, 3)), expected), 1e-6);
}

HEARTH_ON_EVERY_DEVICE(Fields);

using CpuFields = Fields;

TEST_P(CpuFields, TheThreadCountChangesNoBit) {
  for (const Box& box : {Box{20, 20, 60, 60, 40, 40}, Box{22, 22, 44, 44, 40, 40}}) {
    std::vector<slow::Field> velocities;
    for (const int threads : {1, 3}) {
      Reopen({.threads = threads});
      const InitialConditions initial =
          Start(box, {}, Read(DrawDensity(stream(), Planck(), box, 1)));
      velocities.push_back(Read(Perturb(stream(), Planck(), initial, {}, 6).velocity_z));
    }
    EXPECT_EQ(RmsError(velocities[0], velocities[1]), 0);
  }
}

TEST_P(CpuFields, EverySimdTargetGivesTheSameField) {
  const Box box{14, 20, 42, 60, 28, 40};
  std::vector<slow::Field> velocities;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const InitialConditions initial = Start(box, {}, Read(DrawDensity(stream(), Planck(), box, 1)));
    velocities.push_back(Read(Perturb(stream(), Planck(), initial, {}, 6).velocity_z));
    EXPECT_LT(RmsError(velocities.back(), velocities.front()), 1e-5) << hwy::TargetName(target);
  }
  hwy::SetSupportedTargetsForTest(0);
}

HEARTH_ON_DEVICES(CpuFields, DeviceKind::kCpu);

}  // namespace
}  // namespace hearth::reion

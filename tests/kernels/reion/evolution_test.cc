#include "kernels/reion/evolution.h"

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "kernels/reion/initial.h"
#include "kernels/reion/ionisation.h"
#include "tests/kernels/reion/reference.h"
#include "tests/support/csv.h"
#include "tests/support/device_test.h"
#include "tests/support/files.h"
#include "tests/support/hdf5.h"

namespace hearth::reion {
namespace {

using testing::CsvRow;
using testing::RmsError;

constexpr Box kOddBox = {5, 7, 5, 7, 7.5, 10.5};

std::vector<float> Expected(const std::string& file, const std::string& dataset) {
  return testing::ReadFloats(testing::ReferencePath("reionization/" + file + ".h5"), dataset);
}

Astrophysics Simple(SourceModel model = SourceModel::kEulerianIntegral) {
  return {.sources = {.model = model},
          .bubbles = {.filter = Filter::kSharpK, .cell_recombinations = false}};
}

Astrophysics Park19() {
  Astrophysics park = Simple();
  park.bubbles.max_radius = 20;
  park.bubbles.recombinations = Recombinations::kInhomogeneous;
  park.heating = {.enabled = true, .cmb_heating = false, .lyman_alpha_heating = false};
  return park;
}

// An Evolution with its windows.
class Model {
 public:
  Model(Stream& stream, const Box& box, const Astrophysics& astro)
      : bubbles_(MakeWindows(stream, box, astro.bubbles.filter, BubbleRadii(box, astro.bubbles))),
        shells_(MakeWindows(stream, box, astro.heating.filter, ShellRadii(box, astro.heating))),
        evolution_(stream, Planck(), box, astro, bubbles_, &shells_) {}

  absl::StatusOr<Snapshot> Step(const PerturbedField& matter, const Snapshot* previous = nullptr) {
    return evolution_.Step(matter, previous, [](double) {});
  }

  int64_t window_bytes() const { return bubbles_.bytes() + shells_.bytes(); }

 private:
  Windows bubbles_;
  Windows shells_;
  Evolution evolution_;
};

class ReferenceBox : public testing::DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    REQUIRE_REFERENCE();
  }

  PerturbedField Matter(double z) {
    if (initial_.density.size() == 0) {
      initial_ = MakeInitialConditions(stream(), kReferenceBox, {},
                                       stream().ToDevice(Expected("initial", "hires_density")),
                                       [](double) {});
    }
    return Perturb(stream(), Planck(), initial_, {}, z);
  }

  // Compares the group of `file` at the snapshot's redshift. A cell that only one code ionises is
  // counted, and left out of the errors of fields that jump there.
  void Compare(const Snapshot& ours, const std::string& file, double brightness_limit) {
    group_ = absl::StrCat("z", ours.redshift, "/");
    file_ = file;
    const std::vector<float> neutral = Read(ours.neutral_fraction);
    const std::vector<float> expected = Expected(file, group_ + "neutral_fraction");
    ASSERT_EQ(neutral.size(), expected.size());
    flips_.clear();
    for (size_t cell = 0; cell < neutral.size(); ++cell) {
      if ((neutral[cell] == 0) != (expected[cell] == 0)) flips_.push_back(cell);
    }
    EXPECT_LE(flips_.size(), 5e-4 * neutral.size()) << group_;
    EXPECT_NEAR(ours.means.neutral_fraction, Mean(expected), 5e-4) << group_;
    EXPECT_LT(Error(ours.brightness_temperature, "brightness_temp"), brightness_limit) << group_;
    EXPECT_GE(
        Correlation(Read(ours.brightness_temperature), Expected(file, group_ + "brightness_temp")),
        0.998);
  }

  // Of a field in the group that Compare last read.
  double Error(const Buffer<float>& field, const std::string& name) {
    std::vector<float> ours = Read(field);
    const std::vector<float> expected = Expected(file_, group_ + name);
    for (const size_t cell : flips_) ours.at(cell) = expected.at(cell);
    const double error = RmsError(ours, expected);
    RecordProperty(group_.substr(0, group_.size() - 1) + "_" + name, absl::StrCat(error));
    return error;
  }

  // Runs through the redshifts of `name`'s history, and checks every row. `check` gets the steps
  // that are not nodes.
  template <class Check>
  void FollowHistory(const std::string& name, const Astrophysics& astrophysics, Check check) {
    Model model(stream(), kReferenceBox, astrophysics);
    std::optional<Snapshot> node;
    for (const CsvRow& row :
         testing::ReadCsv(testing::ReferencePath("reionization/" + name + "_history.csv"))) {
      SCOPED_TRACE(row.at("z"));
      ASSERT_OK_AND_ASSIGN(Snapshot now, model.Step(Matter(row.at("z")), node ? &*node : nullptr));
      const SnapshotMeans& means = now.means;
      EXPECT_NEAR(means.neutral_fraction, row.at("neutral_fraction"), 5e-4);
      EXPECT_NEAR(means.brightness_temperature, row.at("brightness_temp"), 0.3);
      const auto expect_close = [&](double ours, const std::string& column, double limit) {
        EXPECT_NEAR(ours, row.at(column), limit * row.at(column)) << column;
      };
      expect_close(means.spin_temperature, "spin_temperature", 5e-3);
      expect_close(means.neutral_temperature, "kinetic_temp_neutral", 5e-3);
      expect_close(means.ionised_fraction, "xray_ionised_fraction", 5e-3);
      expect_close(means.kinetic_temperature, "kinetic_temperature", 5e-3);
      expect_close(means.ionisation_rate, "ionisation_rate_G12", 2e-3);
      expect_close(means.recombinations, "cumulative_recombinations", 2e-3);
      if (row.at("node") != 0) {
        node = std::move(now);
      } else {
        Compare(now, name, 1e-2);
        EXPECT_LT(Error(now.thermal.spin_temperature, "spin_temperature"), 5e-3);
        check(now);
      }
    }
  }

 private:
  static double Mean(const std::vector<float>& values) {
    double sum = 0;
    for (const float value : values) sum += value;
    return sum / static_cast<double>(values.size());
  }

  static double Correlation(const std::vector<float>& a, const std::vector<float>& b) {
    const double mean_a = Mean(a);
    const double mean_b = Mean(b);
    double ab = 0;
    double aa = 0;
    double bb = 0;
    for (size_t i = 0; i < a.size(); ++i) {
      ab += (a[i] - mean_a) * (b.at(i) - mean_b);
      aa += (a[i] - mean_a) * (a[i] - mean_a);
      bb += (b[i] - mean_b) * (b[i] - mean_b);
    }
    return ab / std::sqrt(aa * bb);
  }

  InitialConditions initial_;
  std::string file_;
  std::string group_;
  std::vector<size_t> flips_;
};

TEST_P(ReferenceBox, IonisesTheReferencesDensityAs21cmFastDoes) {
  Model model(stream(), kReferenceBox, Simple());
  ASSERT_OK_AND_ASSIGN(const Snapshot ours,
                       model.Step({8, stream().ToDevice(Expected("perturbed", "z8/density"))}));
  Compare(ours, "simple", 1e-3);
  EXPECT_LT(Error(ours.kinetic_temperature, "kinetic_temperature"), 5e-3);
  EXPECT_EQ(ours.means.mean_free_path, 0);
  EXPECT_EQ(ours.means.ionisation_rate, 0);
}

HEARTH_ON_EVERY_DEVICE(ReferenceBox);

// From the initial density on. SmallBox covers the strict device.
using ReferenceRun = ReferenceBox;

TEST_P(ReferenceRun, ConstZetaMatches21cmFast) {
  Model model(stream(), kReferenceBox, Simple(SourceModel::kConstantEfficiency));
  for (const double z : {10, 8}) {
    ASSERT_OK_AND_ASSIGN(const Snapshot ours, model.Step(Matter(z)));
    Compare(ours, "const-zeta", 1e-3);
  }
}

TEST_P(ReferenceRun, SimpleMatches21cmFast) {
  Model model(stream(), kReferenceBox, Simple());
  for (const double z : {10, 8, 7}) {
    ASSERT_OK_AND_ASSIGN(const Snapshot ours, model.Step(Matter(z)));
    Compare(ours, "simple", 1e-3);
  }
}

TEST_P(ReferenceRun, ConstZetaWithHeatingMatches21cmFast) {
  const Astrophysics astrophysics = {
      .sources = {.model = SourceModel::kConstantEfficiency, .threshold_is_mass = false},
      .bubbles = {.recombinations = Recombinations::kHomogeneous},
      .heating = {.enabled = true}};
  FollowHistory("const-zeta-heating", astrophysics,
                [](const Snapshot& ours) { EXPECT_EQ(ours.recombinations.size(), 1); });
}

TEST_P(ReferenceRun, Park19Matches21cmFast) {
  FollowHistory("park19", Park19(), [&](const Snapshot& ours) {
    EXPECT_LT(Error(ours.thermal.kinetic_temperature, "kinetic_temp_neutral"), 5e-3);
    EXPECT_LT(Error(ours.thermal.ionised_fraction, "xray_ionised_fraction"), 5e-3);
    if (ours.redshift != 8) return;
    // One cell that passes at the next radius, or at the next node, moves these by about 1e-3.
    EXPECT_LT(Error(ours.mean_free_path, "mean_free_path"), 1e-2);
    EXPECT_LT(Error(ours.ionisation_rate, "ionisation_rate_G12"), 1e-2);
    EXPECT_LT(Error(ours.recombinations, "cumulative_recombinations"), 1e-2);
    EXPECT_LT(Error(ours.reionisation_redshift, "z_reion"), 1e-2);
    EXPECT_LT(Error(ours.kinetic_temperature, "kinetic_temperature"), 5e-3);
  });
}

HEARTH_ON_FAST_DEVICES(ReferenceRun);

// A field that grows linearly. Its few cells are no multiple of any vector's width.
PerturbedField SmallField(Stream& stream, double z) {
  std::mt19937 random(3);
  std::vector<float> density(kOddBox.cells());
  for (float& cell : density) {
    cell = std::max(-0.9, Planck().Growth(z) * std::normal_distribution(0.0, 2.5)(random));
  }
  return {.redshift = z, .density = stream.ToDevice(density)};
}

Astrophysics SmallPark19(Recombinations recombinations) {
  Astrophysics park = Park19();
  park.bubbles.radius_ratio = 1.4;
  park.bubbles.recombinations = recombinations;
  park.heating.shells = 3;
  park.heating.max_redshift = 14;
  return park;
}

// The fields of the last of four steps.
std::vector<std::vector<float>> RunSmall(Stream& stream, const Astrophysics& astrophysics) {
  Model model(stream, kOddBox, astrophysics);
  Snapshot now = model.Step(SmallField(stream, 14)).value();
  for (const double z : {11, 9, 8}) now = model.Step(SmallField(stream, z), &now).value();
  EXPECT_GT(now.means.recombinations, 0);
  EXPECT_NEAR(now.means.neutral_fraction, 0.5, 0.4);
  std::vector<std::vector<float>> fields;
  for (const Buffer<float>* field :
       {&now.neutral_fraction, &now.reionisation_redshift, &now.kinetic_temperature,
        &now.ionisation_rate, &now.mean_free_path, &now.collapsed_fraction, &now.recombinations,
        &now.brightness_temperature, &now.optical_depth}) {
    fields.push_back(stream.ToHost(*field).value());
  }
  return fields;
}

using SmallBox = testing::DeviceTest;

// An accelerator runs the plain functors and skips no radius. Its FFT may round differently.
TEST_P(SmallBox, AgreesWithEveryInstructionSetOfTheCpu) {
  ASSERT_OK_AND_ASSIGN(const auto cpu, Device::Open("cpu"));
  for (const Recombinations kind : {Recombinations::kInhomogeneous, Recombinations::kHomogeneous}) {
    const auto ours = RunSmall(stream(), SmallPark19(kind));
    for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      const auto theirs = RunSmall(*cpu->NewStream(), SmallPark19(kind));
      for (size_t field = 0; field < ours.size(); ++field) {
        EXPECT_LT(RmsError(ours[field], theirs[field]), 1e-4) << field << hwy::TargetName(target);
      }
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

TEST_P(SmallBox, AUniformBoxHasTheUniversesPhotons) {
  const double z = 8;
  const Astrophysics astrophysics = Simple(SourceModel::kConstantEfficiency);
  const Abundance abundance(Planck(), astrophysics.sources, Threshold::kIonising);
  Model model(stream(), kOddBox, astrophysics);
  ASSERT_OK_AND_ASSIGN(const Snapshot box,
                       model.Step({z, stream().AllocateZeros<float>(kOddBox.cells())}));
  EXPECT_NEAR(box.means.neutral_fraction, 1 - abundance.Mean(Weight::kIonising, z), 1e-6);
  EXPECT_EQ(box.means.reionisation_redshift, -1);

  const double excess = Planck().Variance(astrophysics.sources.turnover_mass) -
                        Planck().Variance(Planck().matter_density() * std::pow(1.5, 3));
  const double collapsed = std::erfc(1.686 / Planck().Growth(z) / std::sqrt(2 * excess));
  EXPECT_THAT(Read(box.collapsed_fraction),
              ::testing::Each(::testing::FloatNear(collapsed, 1e-4 * collapsed)));
}

TEST_P(SmallBox, AStepStaysWithinItsPlannedBytes) {
  const Astrophysics astrophysics = SmallPark19(Recombinations::kInhomogeneous);
  Model model(stream(), kOddBox, astrophysics);
  ASSERT_OK_AND_ASSIGN(Snapshot previous, model.Step(SmallField(stream(), 10)));
  ASSERT_OK_AND_ASSIGN(previous, model.Step(SmallField(stream(), 9), &previous));
  const PerturbedField matter = SmallField(stream(), 8);
  stream().ResetPeak();
  ASSERT_OK_AND_ASSIGN(const Snapshot now, model.Step(matter, &previous));
  EXPECT_EQ(now.bytes(), Evolution::SnapshotBytes(kOddBox, astrophysics));
  EXPECT_LE(stream().peak_bytes() - previous.bytes() - matter.bytes() - model.window_bytes(),
            Evolution::PeakBytes(kOddBox, astrophysics));
}

TEST_P(SmallBox, AFieldThatIsNotFiniteIsNamed) {
  std::vector<float> density(kOddBox.cells(), 0);
  density[9] = NAN;
  Model model(stream(), kOddBox, Simple());
  EXPECT_TRUE(testing::FailsWith(model.Step({30, stream().ToDevice(density)}),
                                 absl::StatusCode::kOutOfRange, "is not finite at z = 30"));
}

TEST_P(SmallBox, EntireSpheresCoverTheCellsWithinEachBubblesRadius) {
  Astrophysics astrophysics = Simple();
  astrophysics.bubbles.recombinations = Recombinations::kInhomogeneous;
  astrophysics.bubbles.radius_ratio = 1.4;
  astrophysics.bubbles.ionise_entire_sphere = true;
  ASSERT_OK_AND_ASSIGN(const Snapshot box,
                       Model(stream(), kOddBox, astrophysics).Step(SmallField(stream(), 9)));
  const std::vector<float> radii = Read(box.mean_free_path);
  const std::vector<float> neutral = Read(box.neutral_fraction);
  const auto apart = [](int a, int b, int size) {
    const int steps = std::abs(a % size - b % size);
    return 1.5 * std::min(steps, size - steps);
  };
  int covered_by_others = 0;
  for (int cell = 0; cell < kOddBox.cells(); ++cell) {
    bool covered = false;
    for (int centre = 0; centre < kOddBox.cells(); ++centre) {
      covered |= std::hypot(apart(cell / 35, centre / 35, 5), apart(cell / 7, centre / 7, 5),
                            apart(cell, centre, 7)) < radii[centre];
    }
    EXPECT_EQ(neutral[cell] == 0, covered) << cell;
    covered_by_others += covered && radii[cell] == 0 ? 1 : 0;
  }
  EXPECT_GT(covered_by_others, 0);
  EXPECT_GT(box.means.neutral_fraction, 0);
}

HEARTH_ON_EVERY_DEVICE(SmallBox);

using ManySteps = SmallBox;

// Euler's method is of first order, so each halving of the step halves the change.
TEST_P(ManySteps, HeatingConvergesAsTheStepShrinks) {
  Model model(stream(), kOddBox, SmallPark19(Recombinations::kInhomogeneous));
  std::vector<SnapshotMeans> ends;
  for (const int steps : {20, 40, 80}) {  // Factors of 1.02, 1.01 and 1.005.
    Snapshot now = model.Step(SmallField(stream(), 14)).value();
    for (int step = 1; step <= steps; ++step) {
      const double z = 15 * std::pow(10.0 / 15, 1.0 * step / steps) - 1;
      now = model.Step(SmallField(stream(), z), &now).value();
    }
    ends.push_back(now.means);
  }
  for (const auto mean : {&SnapshotMeans::neutral_temperature, &SnapshotMeans::ionised_fraction}) {
    EXPECT_NEAR((ends[2].*mean - ends[1].*mean) / (ends[1].*mean - ends[0].*mean), 0.5, 0.1);
  }
}

HEARTH_ON_FAST_DEVICES(ManySteps);

TEST(BubbleRadii, RiseFromTheCellAndStopShortOfTheLargest) {
  const auto radii = BubbleRadii(kReferenceBox, {.max_radius = 15, .radius_ratio = 2});
  const double cell = 3 * kUnitSphereRadius;
  EXPECT_THAT(radii, ::testing::ElementsAre(cell, 2 * cell, 4 * cell, 8 * cell));
  EXPECT_THAT(BubbleRadii(kReferenceBox, {.max_radius = 1}), ::testing::ElementsAre(cell));
}

}  // namespace
}  // namespace hearth::reion

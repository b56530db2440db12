#include "kernels/reion/lightcone.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <string>
#include <vector>

#include "kernels/reion/perturb.h"
#include "kernels/reion/power.h"
#include "kernels/reion/velocity.h"
#include "tests/kernels/reion/reference.h"
#include "tests/kernels/reion/slow_fields.h"
#include "tests/support/device_test.h"
#include "tests/support/files.h"
#include "tests/support/hdf5.h"

namespace hearth::reion {
namespace {

using slow::Field;
using std::numbers::pi;
using testing::FailsWith;
using testing::RmsError;

constexpr Box kSmallBox{2, 5, 2, 5, 20, 50};

class Observing : public testing::DeviceTest {
 protected:
  struct Cone {
    std::vector<Field> fields;
    std::vector<Field> shifted;
  };

  // `node` gives a redshift's fields, then its velocity and its optical depth.
  Cone Assemble(const Box& box, const ConeOptions& options,
                const std::function<std::vector<Buffer<float>>(double)>& node) {
    const SliceRange whole{
        0, std::ssize(SliceDistances(cosmology_, box, options.min_redshift, options.max_redshift))};
    const size_t count = options.fields.size();
    std::vector<Buffer<float>> cones(2 * count);
    for (auto& cone : cones) cone = stream().AllocateZeros<float>(whole.count * box.n * box.n);

    const int64_t before = stream().live_bytes();
    Lightcone lightcone = Lightcone::Create(cosmology_, box, options).value();
    int64_t lowest = whole.end();
    for (const double z : options.node_redshifts) {
      const std::vector<Buffer<float>> boxes = node(z);
      ConeNode spans{.velocity_z = boxes[count], .optical_depth = boxes[count + 1]};
      for (size_t i = 0; i < count; ++i) spans.fields.push_back(boxes[i]);
      stream().ResetPeak();
      const ConeSlab slab = lightcone.Add(stream(), spans);
      int64_t own = stream().peak_bytes() - before;
      for (const Buffer<float>& buffer : boxes) own -= buffer.bytes();
      EXPECT_LE(own, lightcone.peak_bytes());
      EXPECT_EQ(slab.slices.end(), std::exchange(lowest, slab.slices.first));
      for (size_t i = 0; i < count; ++i) {
        CopySlices(stream(), box, slab.slices, slab.fields[i], whole, cones[i]);
        if (!options.fields[i].shifted) continue;
        CopySlices(stream(), box, slab.slices, slab.shifted[i], whole, cones[count + i]);
      }
    }
    EXPECT_EQ(lowest, 0);
    Cone cone;
    for (size_t i = 0; i < count; ++i) {
      cone.fields.push_back(Read(cones[i]));
      cone.shifted.push_back(Read(cones[count + i]));
    }
    return cone;
  }

  // Boxes that each have one value.
  std::vector<Buffer<float>> Uniform(const std::vector<double>& values) {
    std::vector<Buffer<float>> boxes;
    boxes.reserve(values.size());
    for (const double value : values) {
      boxes.push_back(stream().ToDevice(Field(kSmallBox.cells(), static_cast<float>(value))));
    }
    return boxes;
  }

  const Cosmology cosmology_ = *Cosmology::Create({});
};

TEST_P(Observing, VelocityEffectsInABoxMatch21cmFast) {
  REQUIRE_REFERENCE();
  const Buffer<float> velocity = stream().ToDevice(Reference("perturbed.h5", "z8/velocity_z"));
  const Buffer<float> plain = stream().ToDevice(Reference("simple.h5", "z8/brightness_temp"));
  const Buffer<float> sheared =
      ApplyVelocityGradient(stream(), cosmology_, kReferenceBox, 8, plain, {}, velocity, 0.2);
  // The reference is rounded to 1.5e-5.
  EXPECT_LT(RmsError(Read(sheared), Reference("simple.h5", "z8/brightness_temp_dvdr")), 5e-5);

  // 21cmFAST mishandles what crosses the lower face.
  const auto inside = [](Field field) {
    for (size_t i = 0; i < field.size(); ++i) field[i] *= i % 24 < 2 || i % 24 >= 22 ? 0 : 1;
    return field;
  };
  const Field shifted =
      Read(ShiftToRedshiftSpace(stream(), cosmology_, kReferenceBox, 8, sheared, velocity));
  EXPECT_LT(RmsError(inside(shifted), inside(Reference("simple.h5", "z8/brightness_temp_rsd"))),
            5e-5);
}

TEST_P(Observing, AUniformVelocityRollsABoxAcrossItsFaces) {
  const Field field = slow::Noise(kSmallBox.cells(), 1);
  const Buffer<float> values = stream().ToDevice(field);
  for (const int cells : {-7, 2}) {
    const auto velocity = Uniform({cells * 10 * cosmology_.LightconeHubble(8)});
    Field expected(field.size());
    for (int i = 0; i < std::ssize(field); ++i)
      expected[i / 5 * 5 + (i + cells + 10) % 5] = field[i];
    EXPECT_LT(RmsError(Read(ShiftToRedshiftSpace(stream(), cosmology_, kSmallBox, 8, values,
                                                 velocity[0])),
                       expected),
              1e-5);
  }
}

// A velocity that is linear in distance is interpolated and differenced exactly.
TEST_P(Observing, TheGradientAlongAConeIsThatOfTheVelocity) {
  const std::vector<double> distances = SliceDistances(cosmology_, kSmallBox, 8, 8.5);
  const double slope = 0.3 * cosmology_.LightconeHubble(8);
  for (const bool thick : {false, true}) {
    const ConeOptions options{8, 8.5, {9, 8.7, 8.4, 8.39, 8.1, 8}, {{}}, 0, thick, 0.29};
    const Cone cone = Assemble(kSmallBox, options, [&](double z) {
      return Uniform({20, slope * (cosmology_.Distance(z) - distances[0]), 0.5});
    });
    for (size_t i = 0; i < cone.fields[0].size(); ++i) {
      const double z = cosmology_.RedshiftAt(distances[i % distances.size()]);
      const double gradient = slope / cosmology_.LightconeHubble(z);
      const double expected = thick ? 20 * std::expm1(-0.5 / (1 + gradient)) / std::expm1(-0.5)
                                    : 20 / (1 + std::min(gradient, 0.29));
      EXPECT_NEAR(cone.fields[0][i], expected, 1e-3) << i;
    }
  }
}

// The field is the distance, so its shifted copy tells where each slice came from.
TEST_P(Observing, TheShiftAlongAConeCrossesSlabsAndEnds) {
  const std::vector<double> distances = SliceDistances(cosmology_, kSmallBox, 8, 8.5);
  ConeOptions options{8, 8.5, {}, {{.shifted = true}, {.is_event_redshift = true}}};
  for (int node = 0; node < 75; ++node) options.node_redshifts.push_back(9.005 - 0.02 * node);
  for (const double shift : {-25.0, 17.0}) {
    const Cone cone = Assemble(kSmallBox, options, [&](double z) {
      return Uniform({cosmology_.Distance(z) - distances[0], z < 8.25 ? 8.245 : -1,
                      shift * cosmology_.LightconeHubble(z), 0});
    });
    for (size_t i = 0; i < cone.fields[0].size(); ++i) {
      const double distance = distances[i % distances.size()];
      EXPECT_NEAR(cone.fields[0][i], distance - distances[0], 1e-3);
      EXPECT_NEAR(cone.shifted[0][i], distance - distances[0] - shift, 1e-2);
      EXPECT_FLOAT_EQ(cone.fields[1][i], distance < cosmology_.Distance(8.265) ? 8.245 : -1);
    }
  }
}

TEST_P(Observing, RefusesNodesThatDoNotEncloseTheCone) {
  const auto create = [&](const std::vector<double>& nodes) {
    return Lightcone::Create(cosmology_, kSmallBox, {8, 9, nodes, {{}}});
  };
  constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;
  EXPECT_TRUE(FailsWith(create({10, 8.1}), kInvalid, "nodes only from 8.1 to 10"));
  EXPECT_TRUE(FailsWith(create({9, 7}), kInvalid, "nodes only from 7 to 9"));
  EXPECT_TRUE(FailsWith(create({7, 10}), kInvalid, "falling"));
}

std::vector<PowerBin> SlowPower(const Box& box, const Field& field, const PowerBins& bins) {
  const auto bin_of = [](const std::vector<double>& edges, double k) {
    return k < edges.back() ? std::ranges::upper_bound(edges, k) - edges.begin() - 1 : -1;
  };
  const bool cylindrical = !bins.parallel_edges.empty();
  const int64_t columns = cylindrical ? std::ssize(bins.parallel_edges) - 1 : 1;
  std::vector<PowerBin> sums((bins.edges.size() - 1) * columns);
  const std::vector<slow::Mode> modes =
      slow::Dft(slow::Coarse(box), {field.begin(), field.end()}, -1);
  for (int cell = 1; cell < box.cells(); ++cell) {
    const slow::Vector k = slow::WaveVector(box, slow::Coarse(box), cell);
    const double across = std::hypot(k[0], k[1]);
    const double radius = cylindrical ? across : slow::Norm(k);
    const int64_t row = bin_of(bins.edges, radius);
    const int64_t column = cylindrical ? bin_of(bins.parallel_edges, std::abs(k[2])) : 0;
    if (row < 0 || column < 0) continue;
    if (std::abs(k[2]) < bins.wedge_buffer + bins.wedge_slope * across) continue;
    const double power =
        std::norm(modes[cell]) * std::pow(box.cell_size(), 3) / static_cast<double>(box.cells());
    PowerBin& sum = sums[row * columns + column];
    sum = {sum.modes + 1, sum.k + radius, sum.k_parallel + std::abs(k[2]), sum.power + power,
           sum.delta2 + std::pow(slow::Norm(k), 3) * power / (2 * pi * pi)};
  }
  return sums;
}

TEST_P(Observing, SpectraMatchSumsOverEveryMode) {
  const Box box{6, 6, 6, 6, 12, 12};
  const std::vector<double> edges = {0, 0.1, 0.6, 1.3, 2.1};
  for (const int slices : {6, 9, 13}) {
    const Field field = slow::Noise(int64_t{36} * slices, 1);
    const Buffer<float> values = stream().ToDevice(field);
    for (const PowerBins& bins : {PowerBins{edges}, PowerBins{edges, {}, 0.7, 0.1},
                                  PowerBins{edges, {0.2, 0.21, 0.9, 5}, 0.3}}) {
      stream().ResetPeak();
      ASSERT_OK_AND_ASSIGN(const auto ours, MeasurePower(stream(), box, slices, values, bins));
      EXPECT_LE(stream().peak_bytes() - values.bytes(), PowerScratchBytes(box, slices, bins));
      const auto sums = SlowPower({6, slices, 6, slices, 12, 2.0 * slices}, field, bins);
      ASSERT_EQ(ours.size(), sums.size());
      for (size_t i = 0; i < sums.size(); ++i) {
        EXPECT_EQ(ours[i].modes, sums[i].modes) << i;
        for (const auto mean :
             {&PowerBin::k, &PowerBin::k_parallel, &PowerBin::power, &PowerBin::delta2}) {
          const double expected = sums[i].*mean / std::max<double>(1, sums[i].modes);
          EXPECT_NEAR(ours[i].*mean, expected, 1e-5 * expected) << i;
        }
      }
    }
  }
}

TEST_P(Observing, AModeOnAnEdgeIsInTheBinAbove) {
  const Box box{8, 8, 8, 8, 0.7, 0.7};
  const Buffer<float> field = stream().AllocateZeros<float>(box.cells());
  const double unit = 2 * pi / 0.7;
  ASSERT_OK_AND_ASSIGN(const auto spectrum,
                       MeasurePower(stream(), box, 8, field, {{unit, 2 * unit, 3 * unit}}));
  EXPECT_EQ(spectrum[0].modes, 6 + 12 + 8);        // |k|^2 = 1, 2 and 3.
  EXPECT_EQ(spectrum[1].modes, 6 + 24 + 24 + 12);  // 4, 5, 6 and 8.
  EXPECT_TRUE(FailsWith(MeasurePower(stream(), box, 8, field, {{2, 1}}),
                        absl::StatusCode::kInvalidArgument, "rise"));
}

HEARTH_ON_EVERY_DEVICE(Observing);

using ReferenceCone = Observing;

TEST_P(ReferenceCone, TheConesDensityAndVelocityMatch21cmFast) {
  REQUIRE_REFERENCE();
  const InitialConditions initial = MakeInitialConditions(
      stream(), kReferenceBox, {}, stream().ToDevice(Reference("initial.h5", "hires_density")),
      [](double) {});
  const std::string path = testing::ReferencePath("reionization/park19_lightcone.h5");
  const std::vector<double> distances = testing::ReadDoubles(path, "distances");
  EXPECT_THAT(SliceDistances(cosmology_, kReferenceBox, 6, 25),
              ::testing::Pointwise(::testing::DoubleNear(0.005), distances));

  const ConeOptions options{6, 25, testing::ReadDoubles(path, "node_redshifts"), {{}, {}}};
  Cone cone = Assemble(kReferenceBox, options, [&](double z) {
    PerturbedField field = Perturb(stream(), cosmology_, initial, {}, z);
    std::vector<Buffer<float>> boxes(4);
    boxes[0] = std::move(field.density);
    boxes[1] = std::move(field.velocity_z);
    return boxes;
  });
  for (Field& field : cone.fields) field.resize(12 * distances.size());
  EXPECT_LT(RmsError(cone.fields[0], testing::ReadFloats(path, "strip/density")), 5e-5);
  EXPECT_LT(RmsError(cone.fields[1], testing::ReadFloats(path, "strip/los_velocity")), 2e-4);
}

HEARTH_ON_FAST_DEVICES(ReferenceCone);

}  // namespace
}  // namespace hearth::reion

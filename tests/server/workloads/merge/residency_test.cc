#include <random>

#include "tests/server/workloads/merge/merge_test.h"

namespace hearth::merge {
namespace {

using MergeResidency = MergeTest;

TEST_P(MergeResidency, OnlyWhatAChangeAffectsIsRebuilt) {
  const Simulation data = Simulate(SmallCrystalWithPartials()).value();
  const std::string path = Save(data);
  ASSERT_OK_AND_ASSIGN(const Answer cold, MergeFiles({path}));
  EXPECT_EQ(cold.Resident(), "rows:miss observations:miss groups:miss");
  // The rows go over once, and besides the merged reflections little comes back.
  constexpr int64_t kSmall = 8192;
  EXPECT_LT(cold.report.bytes_to_device(), data.rows.size() * sizeof(Row) + kSmall);
  EXPECT_LT(cold.report.bytes_from_device(),
            cold.reflections.size() * sizeof(MergedReflection) + kSmall);

  ASSERT_OK_AND_ASSIGN(const Answer warm,
                       MergeFiles({path}, "anomalous: true d_min: 4 smoothing: 5"));
  EXPECT_EQ(warm.Resident(), "observations:hit groups:hit");
  EXPECT_LT(warm.report.bytes_to_device(), kSmall);
  EXPECT_EQ(MergeFiles({path}, "space_group: 'P422'").value().Resident(),
            "observations:hit groups:hit");
  EXPECT_EQ(MergeFiles({path}, "space_group: 'P4'").value().Resident(),
            "observations:hit groups:miss");

  const std::string second = Save(Simulate(SmallCrystal()).value());
  ASSERT_OK_AND_ASSIGN(const Answer both, MergeFiles({path, second}));
  EXPECT_THAT(both.Resident(), ::testing::HasSubstr("rows:hit"));
  ASSERT_OK_AND_ASSIGN(const Answer swapped, MergeFiles({second, path}));
  EXPECT_EQ(swapped.Resident(), "observations:hit groups:hit");
  EXPECT_TRUE(swapped.mtz == both.mtz);
  EXPECT_EQ(swapped.result.frames(0).scale(), both.result.frames(30).scale());
}

TEST_P(MergeResidency, WarmEqualsColdAfterAnySequenceUnderATightBudget) {
  std::vector<std::string> files;
  for (const int seed : {1, 2, 3}) {
    SimulationOptions options = seed == 1 ? SmallCrystal() : SmallCrystalWithPartials();
    options.seed = seed;
    options.d_min = 5;
    options.frames = 10;
    options.cell[2] += 0.01 * seed;
    files.push_back(Save(Simulate(options).value()));
  }
  ASSERT_OK_AND_ASSIGN(const auto tight, Device::Open(GetParam(), {.budget_bytes = 400'000}));
  Executor warm(*tight);
  warm.EvictOnDemand();

  std::mt19937 random(2024);
  const auto pick = [&](const std::vector<std::string>& choices) {
    return choices[random() % choices.size()] + " ";
  };
  for (int step = 0; step < 40; ++step) {
    std::ranges::shuffle(files, random);
    const std::vector inputs(files.begin(), files.begin() + 1 + static_cast<int>(random() % 2));
    std::string request = pick({"", "space_group: 'P422'", "space_group: 'P4'", "space_group: 'P2'",
                                "space_group: 'P1121'", "space_group: 'P4/m'"});
    request += pick({"", "model: NO_SCALE", "smoothing: 15"});
    request += pick({"", "anomalous: true"});
    request += pick({"", "d_min: 6"});
    request += pick({"", "shells: 3"});
    request += pick({"", "keep_absences: true"});
    Executor cold(device());
    ASSERT_OK_AND_ASSIGN(const Answer expected, MergeOn(cold, inputs, request));
    ASSERT_OK_AND_ASSIGN(const Answer answer, MergeOn(warm, inputs, request));
    ASSERT_TRUE(answer.Bits() == expected.Bits()) << "step " << step << ": " << request;
  }
  EXPECT_GT(warm.cache().totals().evictions, 10);
  EXPECT_GT(warm.cache().totals().hits, 10);
}

TEST_P(MergeResidency, AJobFitsItsPlannedPeakAndFailsCleanlyWithFarLess) {
  // In P1 almost nothing is equivalent, which takes the most memory for each row.
  SimulationOptions options{.space_group = "P1", .cell = {90, 90, 90, 90, 90, 90}, .d_min = 2.5};
  options.frames = 20;
  options.step = 1;
  options.mosaicity = 0.01;
  const std::string path = Save(Simulate(options).value());
  internal::Task task;
  task.add_input_paths(path);
  task.mutable_spec()->add_inputs()->set_digest(Sha256::Of(ReadFile(path).value()));
  task.mutable_spec()->mutable_merge();
  JobObserver nobody;
  ASSERT_OK_AND_ASSIGN(const v1::JobPlan plan, Executor(device()).Plan("", task, nobody));
  ASSERT_OK_AND_ASSIGN(const Answer answer, MergeFiles({path}));
  const int64_t peak = answer.report.peak_device_bytes();
  EXPECT_LE(peak, plan.peak_device_bytes());
  EXPECT_GE(peak, plan.peak_device_bytes() / 3);

  for (const int64_t percent : {1, 20, 35, 50}) {
    ASSERT_OK_AND_ASSIGN(const auto small,
                         Device::Open(GetParam(), {.budget_bytes = peak * percent / 100}));
    Executor executor(*small);
    executor.EvictOnDemand();
    EXPECT_EQ(MergeOn(executor, {path}).status().code(), absl::StatusCode::kResourceExhausted);
    EXPECT_LE(small->used_bytes(), executor.cache().totals().bytes + 8192);
  }
}

HEARTH_ON_EVERY_DEVICE(MergeResidency);

TEST(MergeThreads, OneTwoAndSevenGiveTheSameBits) {
  const testing::TempFolder folder;
  const std::string path = folder.Path("data.mtz");
  ASSERT_OK(
      Simulate({.d_min = 2.5, .frames = 720, .step = 0.5, .mosaicity = 0.05}).value().Write(path));
  std::vector<std::string> bits;
  for (const int threads : {1, 2, 7}) {
    ASSERT_OK_AND_ASSIGN(const auto cpu, Device::Open("cpu", {.threads = threads}));
    Executor executor(*cpu);
    ASSERT_OK_AND_ASSIGN(const Answer answer, MergeOn(executor, {path}));
    bits.push_back(answer.Bits());
  }
  EXPECT_TRUE(bits[0] == bits[1] && bits[0] == bits[2]);
}

}  // namespace
}  // namespace hearth::merge

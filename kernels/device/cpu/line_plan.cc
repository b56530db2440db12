#include "kernels/device/cpu/line_plan.h"

#include <cmath>
#include <numbers>

#include "kernels/device/plan_pool.h"

namespace hearth::cpu {
namespace {

Complex Root(int power, int order) {
  const double angle = 2 * std::numbers::pi * power / order;
  return {static_cast<float>(std::cos(angle)), static_cast<float>(std::sin(angle))};
}

void AddStage(int radix, LinePlan& plan) {
  const int span = plan.length;
  LinePlan::Stage stage{.radix = radix, .span = span};
  std::vector<int> slot;
  for (int r = 0; r < radix; ++r) stage.roots.push_back(Root(r, radix));
  for (int k = 0; k < span; ++k) {
    for (int r = 0; r < radix; ++r) {
      stage.twiddles.push_back(Root(k * r, radix * span));
      slot.push_back(r * span + plan.slot[k]);
    }
  }
  plan.length *= radix;
  plan.slot = std::move(slot);
  plan.stages.push_back(std::move(stage));
}

}  // namespace

std::shared_ptr<const LinePlan> LinePlan::For(int length) {
  static auto& pool = *new PlanPool<int, const LinePlan>;
  return pool.Find(length, [length] {
    auto plan = std::make_shared<LinePlan>(LinePlan{.length = 1, .slot = {0}});
    for (const int radix : {8, 4, 2, 7, 5, 3}) {
      while (length / plan->length % radix == 0) AddStage(radix, *plan);
    }
    return plan;
  });
}

}  // namespace hearth::cpu

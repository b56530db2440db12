// Compiles the cell loops once for each instruction set.

#include "kernels/device/cpu/parallel.h"
#include "kernels/reion/ionisation_cells.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reion/ionisation_simd.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::reion::HWY_NAMESPACE {
namespace {

// `f` is a copy so that the compiler knows that the stores leave its members alone.
template <class F>
HWY_INLINE HWY_FLATTEN void Run(const F f, int64_t begin, int64_t end) {
#pragma GCC ivdep
  for (int64_t cell = begin; cell < end; ++cell) f(cell);
}

void RunMark(const MarkBubbles& f, int64_t begin, int64_t end) { Run(f, begin, end); }
void RunSettle(const SettleCells& f, int64_t begin, int64_t end) { Run(f, begin, end); }
void RunRecombine(const AddRecombinations& f, int64_t begin, int64_t end) { Run(f, begin, end); }
void RunSaturated(const SaturatedLine& f, int64_t begin, int64_t end) { Run(f, begin, end); }
void RunLine(const Line& f, int64_t begin, int64_t end) { Run(f, begin, end); }

}  // namespace
}  // namespace hearth::reion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hearth::reion {
namespace {

template <class F>
void ShareOut(Stream& stream, int64_t cells, const F& f, void (*run)(const F&, int64_t, int64_t)) {
  constexpr int64_t kCellsPerTask = 16384;
  ParallelFor(stream, cells, kCellsPerTask,
              [&](int64_t begin, int64_t end) { run(f, begin, end); });
}

}  // namespace

HWY_EXPORT(RunMark);
HWY_EXPORT(RunSettle);
HWY_EXPORT(RunRecombine);
HWY_EXPORT(RunSaturated);
HWY_EXPORT(RunLine);

void ForEachWithSimd(Stream& stream, int64_t cells, const MarkBubbles& f) {
  ShareOut(stream, cells, f, &HWY_DYNAMIC_DISPATCH(RunMark));
}

void ForEachWithSimd(Stream& stream, int64_t cells, const SettleCells& f) {
  ShareOut(stream, cells, f, &HWY_DYNAMIC_DISPATCH(RunSettle));
}

void ForEachWithSimd(Stream& stream, int64_t cells, const AddRecombinations& f) {
  ShareOut(stream, cells, f, &HWY_DYNAMIC_DISPATCH(RunRecombine));
}

void ForEachWithSimd(Stream& stream, int64_t cells, const SaturatedLine& f) {
  ShareOut(stream, cells, f, &HWY_DYNAMIC_DISPATCH(RunSaturated));
}

void ForEachWithSimd(Stream& stream, int64_t cells, const Line& f) {
  ShareOut(stream, cells, f, &HWY_DYNAMIC_DISPATCH(RunLine));
}

}  // namespace hearth::reion
#endif

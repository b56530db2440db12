#ifndef TESTS_KERNELS_DEVICE_SAMPLE_KERNELS_H_
#define TESTS_KERNELS_DEVICE_SAMPLE_KERNELS_H_

// Small, correct kernels that exercise the primitives.

#include <array>
#include <cstdint>
#include <limits>

#include "kernels/device/stream.h"

namespace hearth::samples {

// values[i] += i
void AddIndex(Stream& stream, DeviceSpan<int64_t> values, int64_t cost = 1);

struct LogAndExp {
  double log;
  double exp;
};
Buffer<LogAndExp> TakeLogAndExp(Stream& stream, DeviceSpan<const double> values);

Buffer<double> SumValues(Stream& stream, DeviceSpan<const double> values);

// As wide as a sum gets, with padding and with identities that are not zero.
struct Summary {
  int32_t count = 0;
  double least = std::numeric_limits<double>::infinity();
  double most = -std::numeric_limits<double>::infinity();
  std::array<double, 27> multiples = {};  // multiples[k] sums (k + 1) * value.

  __host__ __device__ Summary& operator+=(const Summary& other) {
    count += other.count;
    least = other.least < least ? other.least : least;
    most = other.most > most ? other.most : most;
    for (size_t k = 0; k < multiples.size(); ++k) multiples[k] += other.multiples[k];
    return *this;
  }
};
Buffer<Summary> Summarize(Stream& stream, DeviceSpan<const double> values,
                          DeviceSpan<const int32_t> starts);

// Replaces each value of a row of 128 by the row's sum less that value, `rounds` times over.
void SumOthers(Stream& stream, DeviceSpan<int64_t> rows, int rounds);

// Replaces each value of a row of 32 by the sum of those up to it.
void ScanRows(Stream& stream, DeviceSpan<int32_t> rows);

struct Padded {
  int8_t tag;
  double root;
  std::array<int16_t, 41> copied;
};
// Element i is {i, sqrt(i), row i of `rows`}. It is built with memset and memcpy, and then moved
// whole to another buffer.
Buffer<Padded> BuildPadded(Stream& stream, DeviceSpan<const int16_t> rows);

}  // namespace hearth::samples

#endif  // TESTS_KERNELS_DEVICE_SAMPLE_KERNELS_H_

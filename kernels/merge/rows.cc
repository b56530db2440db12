#include "kernels/merge/rows.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace hearth::merge {

Rows UploadRows(Stream& stream, const std::vector<Row>& rows, std::vector<Frame> frames) {
  int h = 0;
  int k = 0;
  int l = 0;
  bool has_parts = false;
  for (const Row& row : rows) {
    h = std::max(h, std::abs(row.index.h));
    k = std::max(k, std::abs(row.index.k));
    l = std::max(l, std::abs(row.index.l));
    has_parts |= row.part.whole == 0;
  }
  return {.rows = stream.ToDevice(rows),
          .frames = std::move(frames),
          .index_limit = Miller::Of(h, k, l),
          .has_parts = has_parts};
}

}  // namespace hearth::merge

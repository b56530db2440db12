#ifndef TESTS_SUPPORT_GZIP_H_
#define TESTS_SUPPORT_GZIP_H_

#include <zlib.h>

#include <string>

#include "gtest/gtest.h"

namespace hearth::testing {

// One gzip member, made by zlib and so independent of the product's decoder.
inline std::string Gzip(std::string text) {
  z_stream stream{};
  EXPECT_EQ(deflateInit2(&stream, 1, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY), Z_OK);
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  EXPECT_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace hearth::testing

#endif  // TESTS_SUPPORT_GZIP_H_

#include "server/workloads/merge/unmerged_file.h"

#include <array>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "server/runtime/line_reader.h"
#include "server/workloads/merge/mtz_reader.h"
#include "server/workloads/merge/xds_reader.h"

namespace hearth::merge {
namespace {

enum class Format : uint8_t { kMtz, kXds };

absl::StatusOr<Format> Identify(const File& file) {
  using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)
  std::array<char, 1024> buffer{};
  HEARTH_ASSIGN_OR_RETURN(const size_t count, file.ReadAt(0, buffer));
  std::string_view start(buffer.data(), count);
  if (start.starts_with("MTZ ")) return Format::kMtz;
  if (start.starts_with(kByteOrderMark)) start.remove_prefix(kByteOrderMark.size());
  const size_t text = start.find_first_not_of(" \t\r\n");
  if (text == std::string_view::npos) return absl::InvalidArgumentError("the file is empty");
  if (start[text] == '!') return Format::kXds;

  struct Signature {
    std::string_view bytes;
    const char* fault;
  };
  constexpr const char* kUtf16 = "the file is UTF-16 text; save it as ASCII or UTF-8";
  constexpr const char* kPacked = "only one layer of gzip is unpacked; unpack this file first";
  constexpr std::array kSignatures = {
      Signature{"\xff\xfe", kUtf16},
      Signature{"\xfe\xff", kUtf16},
      Signature{"!\0"sv, kUtf16},
      Signature{"\x1f\x8b", kPacked},
      Signature{"BZh", kPacked},
      Signature{"\xfd\x37zXZ", kPacked},
      Signature{"\x28\xb5\x2f\xfd", kPacked},
      Signature{"PK\x03\x04", kPacked},
      Signature{"\x93\xbb"
                "dials::",
                "DIALS reflection tables are not read; convert it with dials.export format=mtz"},
  };
  for (const Signature& signature : kSignatures) {
    if (start.starts_with(signature.bytes)) return absl::InvalidArgumentError(signature.fault);
  }
  return absl::InvalidArgumentError(
      "this is not an unmerged MTZ or XDS_ASCII file: it starts with neither \"MTZ \" nor \"!\"");
}

// Reads the header alone if there is no `progress`.
absl::StatusOr<UnmergedFile> Read(const File& file, const ReadProgress* progress) {
  absl::StatusOr<UnmergedFile> result = [&]() -> absl::StatusOr<UnmergedFile> {
    HEARTH_ASSIGN_OR_RETURN(const Format format, Identify(file));
    return format == Format::kMtz ? ReadMtz(file, progress) : ReadXds(file, progress);
  }();
  if (!absl::IsInvalidArgument(result.status())) return result;
  return absl::InvalidArgumentError(absl::StrCat(file.name(), ": ", result.status().message()));
}

}  // namespace

absl::StatusOr<FileHeader> ReadHeader(const File& file) {
  HEARTH_ASSIGN_OR_RETURN(UnmergedFile unmerged, Read(file, nullptr));
  return std::move(unmerged.header);
}

absl::StatusOr<UnmergedFile> ReadUnmerged(const File& file, ReadProgress progress) {
  return Read(file, &progress);
}

}  // namespace hearth::merge

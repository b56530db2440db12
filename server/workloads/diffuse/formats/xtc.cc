// GROMACS's XTC. Its compression, by Frans van Hoesel, rounds coordinates to integers and writes a
// stream of groups. A group is one atom in full, and then a run of up to ten that each differ
// little from the one before. The three numbers of an atom are the digits of one mixed-radix
// integer. As in libxtc (doi:10.1186/s13104-021-05536-5), that is split with machine words and not
// byte by byte; here, with reciprocals in place of division.

#include <cmath>

#include "base/status_macros.h"
#include "base/text.h"
#include "server/workloads/diffuse/formats/frame_sources.h"
#include "server/workloads/diffuse/formats/parsing.h"

namespace hearth::diffuse::formats {
namespace {

using Wide = __uint128_t;
using Triple = std::array<uint32_t, 3>;

// Offsets in a frame.
constexpr int kAtomsAt = 4;
constexpr int kBoxAt = 16;
constexpr int kAtomsAgainAt = 52;
constexpr int kPrecisionAt = 56;  // Or the coordinates, if they are not compressed.
constexpr int kLowestAt = 60;
constexpr int kHighestAt = 72;
constexpr int kSmallBitsAt = 84;
constexpr int kLengthAt = 88;

constexpr int kMostPlainAtoms = 9;
constexpr int kLongMagic = 2023;  // The stream's length takes eight bytes, and not four.
constexpr int kMostBytesPerAtom = 13;
// The longest group, and a word: the stream is checked only between groups.
constexpr int kPadding = 128;

// The radix of a small difference that takes 9 + i bits. About 2^(bits / 3), but the format's own.
constexpr int kFewestSmallBits = 9;
constexpr std::array<uint32_t, 64> kSmallRadix = {
    8,       10,       12,       16,      20,      25,      32,      40,      50,      64,
    80,      101,      128,      161,     203,     256,     322,     406,     512,     645,
    812,     1024,     1290,     1625,    2048,    2580,    3250,    4096,    5060,    6501,
    8192,    10321,    13003,    16384,   20642,   26007,   32768,   41285,   52015,   65536,
    82570,   104031,   131072,   165140,  208063,  262144,  330280,  416127,  524287,  660561,
    832255,  1048576,  1321122,  1664510, 2097152, 2642245, 3329021, 4194304, 5284491, 6658042,
    8388607, 10568983, 13316085, 16777216};

// Reads from the high end of each byte.
class BitStream {
 public:
  static constexpr int kMostAtOnce = 57;

  explicit BitStream(const char* bytes) : bytes_(bytes) {}

  // The next bits, at the top of the word.
  uint64_t Peek() const { return Load<uint64_t>(bytes_ + position_ / 8) << position_ % 8; }
  void Skip(uint64_t bits) { position_ += bits; }
  uint32_t Take(int bits) {
    const uint64_t word = Peek();
    Skip(bits);
    return static_cast<uint32_t>(word >> (64 - bits));
  }
  uint64_t bytes_used() const { return (position_ + 7) / 8; }

 private:
  const char* bytes_;
  uint64_t position_ = 0;
};

// Three digits in one integer, which is stored from its lowest byte up, with the last one short.
class Packing {
 public:
  Packing() = default;
  Packing(int bits, uint64_t radix_y, uint64_t radix_z)
      : bits_(bits),
        whole_bits_((bits - 1) / 8 * 8),
        radix_{radix_y, radix_z},
        reciprocal_{UINT64_MAX / radix_y, UINT64_MAX / radix_z} {}

  [[gnu::always_inline]] Triple Read(BitStream& stream) const {
    if (bits_ > BitStream::kMostAtOnce) [[unlikely]] {
      const Triple digits = ReadWide(stream);
      stream.Skip(bits_);
      return digits;
    }
    const uint64_t word = stream.Peek();
    stream.Skip(bits_);
    const uint64_t low = __builtin_bswap64(word) & ((uint64_t{1} << whole_bits_) - 1);
    uint64_t value = low | (word << whole_bits_ >> (64 - bits_ + whole_bits_) << whole_bits_);
    const uint32_t z = Divide(value, 1);
    const uint32_t y = Divide(value, 0);
    return {static_cast<uint32_t>(value), y, z};
  }

 private:
  // Leaves the quotient, and returns the remainder. The estimate is at most one too low.
  [[gnu::always_inline]] uint32_t Divide(uint64_t& value, int digit) const {
    const auto estimate = static_cast<uint64_t>(Wide{value} * reciprocal_[digit] >> 64);
    const uint64_t rest = value - estimate * radix_[digit];
    const uint64_t carry = rest >= radix_[digit] ? 1 : 0;
    value = estimate + carry;
    return static_cast<uint32_t>(rest - (radix_[digit] & -carry));
  }

  [[gnu::noinline]] Triple ReadWide(BitStream stream) const {
    Wide value = 0;
    for (int done = 0; done < bits_; done += 8)
      value |= Wide{stream.Take(std::min(8, bits_ - done))} << done;
    const auto z = static_cast<uint32_t>(value % radix_[1]);
    value /= radix_[1];
    return {static_cast<uint32_t>(value / radix_[0]), static_cast<uint32_t>(value % radix_[0]), z};
  }

  int bits_ = 0;
  int whole_bits_ = 0;
  std::array<uint64_t, 2> radix_ = {};
  std::array<uint64_t, 2> reciprocal_ = {};
};

const std::array<Packing, kSmallRadix.size()> kSmallPackings = [] {
  std::array<Packing, kSmallRadix.size()> packings;
  for (int i = 0; i < std::ssize(packings); ++i) {
    packings[i] = Packing(kFewestSmallBits + i, kSmallRadix[i], kSmallRadix[i]);
  }
  return packings;
}();

// The bounds of a frame's integers, which are held here as distances above the lowest.
class Bounds {
 public:
  explicit Bounds(const char* frame) {
    const double precision = Load<float>(frame + kPrecisionAt);
    sound_ = precision > 0 && std::isfinite(precision);
    if (!sound_) return;
    scale_ = kAngstromsPerNanometre / precision;
    Wide volume = 1;
    for (int i = 0; i < 3; ++i) {
      lowest_[i] = Load<int32_t>(frame + kLowestAt + 4 * i);
      const int64_t size = Load<int32_t>(frame + kHighestAt + 4 * i) - lowest_[i] + 1;
      sound_ &= size > 0 && size <= UINT32_MAX;
      size_[i] = static_cast<uint32_t>(size);
      volume *= size_[i];
    }
    packed_ = (size_[0] | size_[1] | size_[2]) <= 0xffffff;
    int bits = 0;
    while (volume >> bits != 0) ++bits;
    if (sound_ && packed_) packing_ = Packing(bits, size_[1], size_[2]);
  }

  bool sound() const { return sound_; }

  [[gnu::always_inline]] Triple ReadFull(BitStream& stream) const {
    if (packed_) [[likely]]
      return packing_.Read(stream);
    return {stream.Take(static_cast<int>(std::bit_width(size_[0]))),
            stream.Take(static_cast<int>(std::bit_width(size_[1]))),
            stream.Take(static_cast<int>(std::bit_width(size_[2])))};
  }

  // Returns false if the atom is out of bounds, which is how damage soon shows.
  [[gnu::always_inline]] bool Store(const Triple& atom, float* xyz) const {
    xyz[0] = static_cast<float>(static_cast<double>(lowest_[0] + atom[0]) * scale_);
    xyz[1] = static_cast<float>(static_cast<double>(lowest_[1] + atom[1]) * scale_);
    xyz[2] = static_cast<float>(static_cast<double>(lowest_[2] + atom[2]) * scale_);
    return atom[0] < size_[0] && atom[1] < size_[1] && atom[2] < size_[2];
  }

 private:
  bool sound_ = false;
  bool packed_ = false;  // If not, a full atom is three plain numbers.
  double scale_ = 0;
  std::array<int64_t, 3> lowest_ = {};
  Triple size_ = {};
  Packing packing_;
};

// `bytes` must be followed by kPadding more. Returns false if they are not a whole, sound stream.
bool Decompress(const char* frame, std::span<const char> bytes, std::span<float> xyz) {
  const Bounds bounds(frame);
  if (!bounds.sound()) return false;
  BitStream stream(bytes.data());
  uint32_t small = Load<uint32_t>(frame + kSmallBitsAt) - kFewestSmallBits;
  int64_t run = 0;  // It lasts until a group changes it.
  float* out = xyz.data();
  for (const float* const end = out + xyz.size(); out != end; out += 3 * (run + 1)) {
    if (stream.bytes_used() > bytes.size()) return false;
    const Triple full = bounds.ReadFull(stream);
    // One bit says whether five follow, which hold the run and a step in the small radix.
    const auto flags = static_cast<uint32_t>(stream.Peek() >> 58);
    const bool changes = flags >= 32;
    stream.Skip(changes ? 6 : 1);
    run = changes ? (flags - 32) / 3 : run;
    if (3 * (run + 1) > end - out) return false;
    // The first two of a group are swapped, so that both hydrogens of a water follow its oxygen.
    if (!bounds.Store(full, run > 0 ? out + 3 : out)) return false;
    if (run > 0 && small >= kSmallRadix.size()) return false;
    Triple atom = full;
    for (int64_t i = 0; i < run; ++i) {
      const Triple step = kSmallPackings[small].Read(stream);
      const uint32_t half = kSmallRadix[small] / 2;
      atom = {atom[0] + step[0] - half, atom[1] + step[1] - half, atom[2] + step[2] - half};
      if (!bounds.Store(atom, i > 0 ? out + 3 * (i + 1) : out)) return false;
    }
    small += changes ? (flags - 32) % 3 - 1 : 0;
  }
  return stream.bytes_used() <= bytes.size() && stream.bytes_used() + 4 > bytes.size();
}

// Where the compressed stream is in a frame.
struct StreamPlace {
  explicit StreamPlace(const char* frame) {
    const bool is_long = Load<int32_t>(frame) == kLongMagic;
    offset = kLengthAt + (is_long ? 8 : 4);
    length = is_long ? Load<int64_t>(frame + kLengthAt) : Load<uint32_t>(frame + kLengthAt);
  }

  int64_t offset = 0;
  int64_t length = 0;
};

class XtcDecoder {
 public:
  XtcDecoder(const File& file, std::vector<int64_t> offsets)
      : file_(&file), offsets_(std::make_shared<const std::vector<int64_t>>(std::move(offsets))) {}

  absl::StatusOr<crystal::Matrix> operator()(int64_t frame, std::span<float> xyz) {
    const auto size = static_cast<size_t>((*offsets_)[frame + 1] - (*offsets_)[frame]);
    if (buffer_.size() < size + kPadding) buffer_.resize(size + kPadding);
    HEARTH_ASSIGN_OR_RETURN(const size_t count,
                            file_->ReadAt((*offsets_)[frame], {buffer_.data(), size}));
    if (count != size) return Fault("the file shrank while it was read");
    const char* bytes = buffer_.data();
    if (xyz.size() <= 3 * kMostPlainAtoms) {
      for (size_t i = 0; i < xyz.size(); ++i) {
        xyz[i] =
            static_cast<float>(kAngstromsPerNanometre) * Load<float>(bytes + kPrecisionAt + 4 * i);
      }
    } else if (const StreamPlace stream(bytes); !Decompress(
                   bytes, std::string_view(bytes, size).substr(stream.offset, stream.length),
                   xyz)) {
      return Fault(
          "its compressed coordinates are damaged; copy the file again, or leave the frame out");
    }
    crystal::Matrix edges{};
    for (int i = 0; i < 9; ++i) {
      edges[i % 3 * 3 + i / 3] = kAngstromsPerNanometre * Load<float>(bytes + kBoxAt + 4 * i);
    }
    return edges;
  }

 private:
  const File* file_;
  std::shared_ptr<const std::vector<int64_t>>
      offsets_;  // Of each frame, and of the last one's end.
  std::vector<char> buffer_;
};

// The size of the frame that starts with `header`, which may be more than the file has left.
absl::StatusOr<int64_t> FrameBytes(std::string header, int64_t atoms) {
  constexpr size_t kLongestHeader = kLengthAt + 8;
  const int64_t present = std::ssize(header);
  header.resize(kLongestHeader);
  const auto magic = Load<int32_t>(header.data());
  if (present >= 4 && magic != 1995 && magic != kLongMagic) {
    return Fault("it starts with ", magic, " and not 1995 or 2023");
  }
  if (present < kPrecisionAt) return kPrecisionAt;
  for (const int at : {kAtomsAt, kAtomsAgainAt}) {
    const auto count = Load<int32_t>(&header[at]);
    if (count != atoms)
      return Fault("it counts ", WithCommas(count), " atoms but frame 0 has ", WithCommas(atoms));
  }
  if (atoms <= kMostPlainAtoms) return kPrecisionAt + 12 * atoms;
  const StreamPlace stream(header.data());
  if (present < stream.offset) return stream.offset;
  if (stream.length < atoms / 4 || stream.length > kMostBytesPerAtom * atoms) {
    return Fault(WithCommas(stream.length), " bytes cannot hold ", WithCommas(atoms), " atoms");
  }
  return stream.offset + (stream.length + 3) / 4 * 4;
}

}  // namespace

absl::StatusOr<FrameSource> OpenXtc(const File& file, Checkpoint checkpoint) {
  HEARTH_ASSIGN_OR_RETURN(const int64_t size, file.Size());
  FrameSource source;
  std::vector<int64_t> offsets = {0};
  while (offsets.back() < size) {
    if (source.frames % 256 == 0) HEARTH_RETURN_IF_ERROR(checkpoint());
    HEARTH_ASSIGN_OR_RETURN(std::string header, BytesAt(file, offsets.back(), kLengthAt + 8));
    if (source.frames == 0) {
      source.atoms = Load<int32_t>(&header[kAtomsAt]);
      HEARTH_RETURN_IF_ERROR(CheckAtomCount(source.atoms));
    }
    const absl::StatusOr<int64_t> bytes = FrameBytes(std::move(header), source.atoms);
    if (!bytes.ok())
      return DamagedFrame(source.frames, offsets.back(), std::string(bytes.status().message()));
    source.cut_short = offsets.back() + *bytes > size;
    if (source.cut_short) break;
    offsets.push_back(offsets.back() + *bytes);
    source.reader_bytes = std::max(source.reader_bytes, 2 * *bytes);
    ++source.frames;
  }
  source.decoder = XtcDecoder(file, std::move(offsets));
  return source;
}

}  // namespace hearth::diffuse::formats

#ifndef TESTS_SERVER_WORKLOADS_DIFFUSE_FORMATS_SAMPLE_FILES_H_
#define TESTS_SERVER_WORKLOADS_DIFFUSE_FORMATS_SAMPLE_FILES_H_

// Plain writers of each format, from its description.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

namespace hearth::testing {

using Values = std::vector<double>;

template <class... Arguments>
std::string Print(const char* format, Arguments... arguments) {
  std::array<char, 200> text{};
  std::snprintf(text.data(), text.size(), format, arguments...);
  return text.data();
}

// `name` is columns 13 to 16 as they are, and `residue` columns 18 to 27.
inline std::string PdbAtom(const char* name, const char* residue, const char* element = "",
                           double x = 1, const char* serial = "    1") {
  return Print("ATOM  %s %-4s %-10s   %8.3f   2.000   3.000  0.50 20.00          %2s\n", serial,
               name, residue, x, element);
}

class Bytes {
 public:
  explicit Bytes(bool big_endian = true) : big_endian_(big_endian) {}

  Bytes& Integers(const std::vector<int64_t>& values, int size = 4) {
    for (const int64_t value : values) {
      for (int i = 0; i < size; ++i)
        text_ += static_cast<char>(value >> 8 * (big_endian_ ? size - 1 - i : i));
    }
    return *this;
  }
  Bytes& Reals(const Values& values, int size = 4) {
    for (const double value : values) {
      Integers({size == 4 ? std::bit_cast<int32_t>(static_cast<float>(value))
                          : std::bit_cast<int64_t>(value)},
               size);
    }
    return *this;
  }
  // Padded to a multiple of four.
  Bytes& Text(const std::string& text) {
    text_ += text + std::string(-text.size() % 4, '\0');
    return *this;
  }
  Bytes& Counted(const std::string& text) { return Integers({std::ssize(text)}).Text(text); }

  const std::string& text() const { return text_; }

 private:
  bool big_endian_;
  std::string text_;
};

// Any of the blocks may be empty. All are in nanometres.
inline std::string TrrFrame(const Values& box, const Values& x, const Values& v = {},
                            int real = 4) {
  return Bytes()
      .Integers({1993, 13})
      .Counted("GMX_trn_file")
      .Integers(
          {0, 0, real * std::ssize(box), 0, 0, 0, 0, real * std::ssize(x), real * std::ssize(v), 0})
      .Integers({std::max(std::ssize(x), std::ssize(v)) / 3, -5, 0})
      .Reals({0, 0}, real)
      .Reals(box, real)
      .Reals(x, real)
      .Reals(v, real)
      .text();
}

struct Dcd {
  int64_t atoms = 2;
  bool big_endian = false;
  int marker = 4;
  int version = 24;
  std::vector<int64_t> free_atoms;  // From 1. Empty if none is fixed.

  std::string Record(const Bytes& body) const {
    const std::string length = Bytes(big_endian).Integers({std::ssize(body.text())}, marker).text();
    return length + body.text() + length;
  }

  std::string Header() const {
    std::vector<int64_t> words(20);
    words[8] = free_atoms.empty() ? 0 : atoms - std::ssize(free_atoms);
    words[10] = 1;
    words[19] = version;
    // The title claims two lines and has one, as some writers leave it.
    return Record(Bytes(big_endian).Text("CORD").Integers(words)) +
           Record(Bytes(big_endian).Integers({2}).Text(std::string(80, 't'))) +
           Record(Bytes(big_endian).Integers({atoms})) +
           (free_atoms.empty() ? "" : Record(Bytes(big_endian).Integers(free_atoms)));
  }

  std::string Frame(const Values& box, const Values& xyz) const {
    std::string bytes = version == 0 ? "" : Record(Bytes(big_endian).Reals(box, 8));
    for (size_t axis = 0; axis < 3; ++axis) {
      Bytes values(big_endian);
      for (size_t i = axis; i < xyz.size(); i += 3) values.Reals({xyz[i]});
      bytes += Record(values);
    }
    return bytes;
  }
};

// A frame of it is the coordinates and then the cell, all as floats.
inline std::string NetCdfHeader(int64_t atoms, int64_t frames, double scale = 1,
                                const std::string& units = "angstrom") {
  const auto write = [&](int64_t begin) {
    Bytes bytes;
    bytes.Text("CDF\2").Integers({frames, 10, 5}).Counted("frame").Integers({0});
    bytes.Counted("atom").Integers({atoms});
    for (const char* name : {"spatial", "cell_spatial", "cell_angular"})
      bytes.Counted(name).Integers({3});
    bytes.Integers({12, 2}).Counted("Conventions").Integers({2}).Counted("AMBER");
    bytes.Counted("ConventionVersion").Integers({2}).Counted("1.0").Integers({11, 3});
    bytes.Counted("coordinates")
        .Integers({3, 0, 1, 2, 12, 2})
        .Counted("units")
        .Integers({2})
        .Counted(units);
    bytes.Counted("scale_factor")
        .Integers({5, 1})
        .Reals({scale})
        .Integers({5, 12 * atoms, 0, begin});
    bytes.Counted("cell_lengths").Integers({2, 0, 3, 0, 0, 5, 12, 0, begin + 12 * atoms});
    bytes.Counted("cell_angles").Integers({2, 0, 4, 0, 0, 5, 12, 0, begin + 12 * atoms + 12});
    return bytes.text();
  };
  return write(std::ssize(write(0)));
}

// An XTC frame of at most nine atoms, which is not compressed.
inline std::string PlainXtcFrame(const Values& box, const Values& x) {
  const int64_t atoms = std::ssize(x) / 3;
  return Bytes().Integers({1995, atoms, 0, 0}).Reals(box).Integers({atoms}).Reals(x).text();
}

// A compressed XTC frame of random groups, written a bit at a time.
class RandomXtc {
 public:
  // Each group starts within `span` thousandths of a nanometre.
  RandomXtc(uint32_t seed, int64_t span) : random_(seed), size_(span + 2 * kMargin) {
    int run = 0;
    for (int group = 0; group < 12; ++group) {
      Atom atom = {kMargin + Below(span), kMargin + Below(span), kMargin + Below(span)};
      PutFull(atom);
      const bool changes = group == 0 || Below(2) == 0;
      const int step = changes ? std::clamp<int>(small_ + Below(3) - 1, 0, 6) - small_ : 0;
      if (changes) run = group == 0 ? 9 : static_cast<int>(Below(step > 0 ? 10 : 11));
      Put(changes ? 32 + 3 * run + step + 1 : 0, changes ? 6 : 1);
      const size_t first = atoms_.size();
      atoms_.push_back(atom);
      for (int i = 0; i < run; ++i) {
        const int64_t radix = std::array{256, 322, 406, 512, 645, 812, 1024}[small_];
        const Atom digits = {Below(radix), Below(radix), Below(radix)};
        PutDigits(digits, radix, 24 + small_);
        for (int axis = 0; axis < 3; ++axis) atom[axis] += digits[axis] - radix / 2;
        atoms_.push_back(atom);
      }
      if (run > 0) std::swap(atoms_[first], atoms_[first + 1]);
      small_ += step;
    }
  }

  std::string Frame(int magic) const {
    const int64_t atoms = std::ssize(atoms_);
    const int64_t highest = kLowest + size_ - 1;
    return Bytes()
        .Integers({magic, atoms, 0, 0})
        .Reals(Values(9))
        .Integers({atoms})
        .Reals({1000})
        .Integers({kLowest, kLowest, kLowest, highest, highest, highest, 27})
        .Integers({std::ssize(stream_)}, magic == 2023 ? 8 : 4)
        .Text(stream_)
        .text();
  }

  std::vector<float> Angstroms() const {
    std::vector<float> xyz;
    for (const Atom& atom : atoms_) {
      for (const int64_t x : atom)
        xyz.push_back(static_cast<float>(0.01 * static_cast<double>(kLowest + x)));
    }
    return xyz;
  }

 private:
  using Atom = std::array<int64_t, 3>;
  static constexpr int64_t kMargin = 5200;  // More than a run can stray.
  static constexpr int64_t kLowest = -7001;

  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  void Put(uint64_t value, int bits) {
    for (int bit = bits - 1; bit >= 0; --bit, ++bits_) {
      if (bits_ % 8 == 0) stream_ += '\0';
      stream_.back() = static_cast<char>(stream_.back() | (value >> bit & 1) << (7 - bits_ % 8));
    }
  }

  void PutDigits(const Atom& digits, __uint128_t radix, int bits) {
    __uint128_t value = (digits[0] * radix + digits[1]) * radix + digits[2];
    for (; bits > 0; bits -= 8, value >>= 8) Put(value & 255, std::min(bits, 8));
  }

  void PutFull(const Atom& atom) {
    if (size_ > 0xffffff) {
      for (const int64_t x : atom) Put(x, static_cast<int>(std::bit_width<uint64_t>(size_)));
      return;
    }
    int bits = 0;
    for (auto volume = static_cast<__uint128_t>(size_) * size_ * size_; volume > 0; volume >>= 1)
      ++bits;
    PutDigits(atom, size_, bits);
  }

  std::mt19937 random_;
  int64_t size_;
  int small_ = 3;
  int64_t bits_ = 0;
  std::string stream_;
  std::vector<Atom> atoms_;
};

}  // namespace hearth::testing

#endif  // TESTS_SERVER_WORKLOADS_DIFFUSE_FORMATS_SAMPLE_FILES_H_

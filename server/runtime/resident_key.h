#ifndef SERVER_RUNTIME_RESIDENT_KEY_H_
#define SERVER_RUNTIME_RESIDENT_KEY_H_

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "absl/status/statusor.h"
#include "base/sha256.h"

namespace hearth {

class BuildContext;

// Collects the fields of a spec so that different specs never give the same bytes.
class KeyWriter {
 public:
  void Add(std::string_view text) {
    Add(text.size());
    bytes_ += text;
  }

  // A number, or a struct of integers with no padding.
  template <class T>
    requires(std::is_arithmetic_v<T> ||
             (std::is_aggregate_v<T> && std::has_unique_object_representations_v<T>))
  void Add(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  template <class T>
  void Add(const std::vector<T>& values) {
    Add(values.size());
    for (const T& value : values) Add(value);
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

// A small description from which a resident value follows. `Describe` must add every field, and
// `Build` must use nothing else: no path, pointer, time or parameter of the job.
template <class Spec>
concept ResidentSpec = requires(const Spec spec, const typename Spec::Value value, KeyWriter key,
                                BuildContext& context) {
  { Spec::kKind } -> std::convertible_to<std::string_view>;
  spec.Describe(key);
  { spec.Build(context) } -> std::same_as<absl::StatusOr<typename Spec::Value>>;
  { value.bytes() } -> std::same_as<int64_t>;
};

struct ResidentKey {
  std::string owner;
  std::string kind;
  std::string digest;  // Of the owner, the kind and the spec.
};

template <ResidentSpec Spec>
ResidentKey KeyOf(const std::string& owner, const Spec& spec) {
  KeyWriter key;
  key.Add(owner);
  key.Add(std::string_view(Spec::kKind));
  spec.Describe(key);
  return {owner, Spec::kKind, Sha256::Of(key.bytes())};
}

}  // namespace hearth

#endif  // SERVER_RUNTIME_RESIDENT_KEY_H_

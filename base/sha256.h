#ifndef BASE_SHA256_H_
#define BASE_SHA256_H_

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace hearth {

// An incremental SHA-256. A digest is always written as 64 lower-case hexadecimal digits.
class Sha256 {
 public:
  Sha256();

  void Update(std::string_view bytes);

  // Ends the hash. The object must not be used afterwards.
  std::string Finish();

  static std::string Of(std::string_view bytes);

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// Whether `text` has the form of a digest, and so is safe to use as a file name.
bool IsDigest(std::string_view text);

}  // namespace hearth

#endif  // BASE_SHA256_H_

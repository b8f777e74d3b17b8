#include "runtime/files/sha256.h"

#include <openssl/evp.h>

#include "layouts/messages.h"

namespace weft {
namespace {

void check_digest(int status) {
  if (status != 1) fail("OpenSSL cannot compute SHA-256");
}

}  // namespace

Sha256::Sha256() : state_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  check_digest(state_ ? EVP_DigestInit_ex(state_.get(), EVP_sha256(), nullptr) : 0);
}

void Sha256::add(std::string_view bytes) {
  check_digest(EVP_DigestUpdate(state_.get(), bytes.data(), bytes.size()));
}

std::string Sha256::finish() {
  unsigned char digest[32];
  check_digest(EVP_DigestFinal_ex(state_.get(), digest, nullptr));
  std::string hex;
  for (const unsigned byte : digest) hex += fmt::format("{:02x}", byte);
  return hex;
}

}  // namespace weft

// SHA-256, through OpenSSL.
#pragma once

#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace weft {

class Sha256 {
 public:
  Sha256();

  void add(std::string_view bytes);
  // 64 hexadecimal digits in lower case. Nothing may be added afterwards.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> state_;
};

}  // namespace weft

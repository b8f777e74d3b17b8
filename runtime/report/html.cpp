#include "runtime/report/html.h"

#include <openssl/evp.h>

#include <cstdint>

namespace weft {

std::string escape_html(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    switch (c) {
      case '&': safe += "&amp;"; break;
      case '<': safe += "&lt;"; break;
      case '>': safe += "&gt;"; break;
      case '"': safe += "&quot;"; break;
      case '\'': safe += "&#39;"; break;
      default: safe += c;
    }
  }
  return safe;
}

std::string png_address(std::string_view png) {
  std::string base64((png.size() + 2) / 3 * 4 + 1, '\0');  // OpenSSL ends it with a zero.
  base64.resize(EVP_EncodeBlock(reinterpret_cast<uint8_t*>(base64.data()),
                                reinterpret_cast<const uint8_t*>(png.data()),
                                static_cast<int>(png.size())));
  return "data:image/png;base64," + base64;
}

}  // namespace weft

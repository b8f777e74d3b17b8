// Writes curves as TensorBoard's event files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/report/metrics.h"

namespace weft {

class EventWriter {
 public:
  // Starts a new file in `folder`. TensorBoard forgets what earlier files hold from `first_step`
  // on, so after a resume each step stands once.
  EventWriter(const std::filesystem::path& folder, int64_t first_step);

  // Is in the file when this returns, so a killed run loses none.
  void add(const StepRecord& record);

 private:
  void write_record(const std::string& payload);

  std::optional<LogFile> file_;
};

// CRC-32C, of the Castagnoli polynomial.
uint32_t crc32c(std::string_view bytes);

}  // namespace weft

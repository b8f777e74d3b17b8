// The syntax of --data and --fields.
#pragma once

#include "runtime/settings/settings.h"

namespace weft {

// Whether a value of --data is PATH=WEIGHT. A path that exists is never split at `=`.
bool has_weight(const std::string& value);

// Sets `data` and `mixture` from the values of --data, which stand on lines of their own.
void read_data_option(const std::string& lines, Settings& settings);

// Those values again, with absolute paths.
std::string saved_data_option(const Settings& settings);

// Sets `fields` from a text like "text=body,label=stars".
void read_fields_option(const std::string& text, Settings& settings);

}  // namespace weft

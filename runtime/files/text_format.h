// Protobuf text as people write it, with errors that give the line and the nearest valid name.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace google::protobuf {
class Message;
}

namespace weft {

constexpr int64_t kMaxTextFormatBytes = 1 << 20;

// Gives the line, from 1, on which a field was set, or 0. The field may be a path such as
// "net.layer.type", and `index` is for the one on it that repeats.
using LineOf = std::function<int(const std::string& field, int index)>;

enum class UnknownFields : bool { refuse, skip };

// `name` says where the text came from.
LineOf parse_text_format(std::string_view saved, std::string_view name,
                         google::protobuf::Message& message,
                         UnknownFields unknown = UnknownFields::refuse);

}  // namespace weft

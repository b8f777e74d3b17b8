#include "runtime/files/text_format.h"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>

#include <memory>
#include <sstream>

#include "layouts/messages.h"
#include "layouts/shape.h"
#include "runtime/files/text_stream.h"

namespace weft {
namespace {

namespace pb = google::protobuf;

struct FirstError final : pb::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int at_line, int /*column*/, absl::string_view text) override {
#else
  void AddError(int at_line, int /*column*/, const std::string& text) override {
#endif
    if (!message.empty()) return;
    line = at_line + 1;
    message = std::string(text);
  }
  int line = 0;
  std::string message;
};

void collect_fields(const pb::Descriptor& type, Names& names) {
  for (int i = 0; i < type.field_count(); ++i) {
    names.emplace_back(type.field(i)->name());
    if (type.field(i)->message_type() != nullptr)
      collect_fields(*type.field(i)->message_type(), names);
  }
}

std::string_view line_at(std::string_view text, int number) {
  for (int line = 1; line < number; ++line)
    text.remove_prefix(std::min(text.find('\n'), text.size() - 1) + 1);
  return text.substr(0, std::min<size_t>(text.find('\n'), 200));
}

}  // namespace

LineOf parse_text_format(std::string_view saved, std::string_view name, pb::Message& message,
                         UnknownFields unknown) {
  // To Protobuf, a comment goes on until LF.
  const std::string text = with_plain_line_ends(saved);
  FirstError error;
  const auto places = std::make_shared<pb::TextFormat::ParseInfoTree>();
  pb::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  parser.WriteLocationsTo(places.get());
  parser.AllowUnknownField(unknown == UnknownFields::skip);
  parser.SetRecursionLimit(16);
  if (!parser.ParseFromString(text, &message)) {
    constexpr std::string_view kUnknown = "has no field named \"";
    if (const size_t at = error.message.find(kUnknown); at != std::string::npos) {
      const size_t begin = at + kUnknown.size();
      const std::string word = error.message.substr(begin, error.message.find('"', begin) - begin);
      Names known;
      collect_fields(*message.GetDescriptor(), known);
      error.message = fmt::format("there is no setting '{}'. {}", word, suggest(word, known));
    } else if (error.message.starts_with("Expected string")) {
      error.message += ". Put text in straight double quotes.";
    }
    refuse("{}, line {}: {}\n  {}", name, error.line, error.message, line_at(text, error.line));
  }
  return [places, outermost = message.GetDescriptor()](const std::string& path, int index) {
    const pb::TextFormat::ParseInfoTree* tree = places.get();
    const pb::Descriptor* type = outermost;
    int line = 0;
    std::istringstream names(path);
    for (std::string part; std::getline(names, part, '.');) {
      if (tree == nullptr) return 0;
      const pb::FieldDescriptor* field = type->FindFieldByName(part);
      const int which = field->is_repeated() ? index : -1;
// The newest Protobuf prefers a function that no earlier one has.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
      line = tree->GetLocation(field, which).line + 1;
#pragma GCC diagnostic pop
      tree = tree->GetTreeForNested(field, which);
      type = field->message_type();
    }
    return line;
  };
}

}  // namespace weft

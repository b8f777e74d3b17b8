// Options as Protobuf text. The message's type is made from the table of options.
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <memory>

#include "layouts/messages.h"
#include "runtime/files/files.h"
#include "runtime/files/text_format.h"
#include "runtime/files/text_stream.h"
#include "runtime/settings/option_table.h"

namespace weft {
namespace {

namespace pb = google::protobuf;
using FieldProto = pb::FieldDescriptorProto;

// A file has the lowest version that holds its options, so that earlier releases read what they
// can.
constexpr int kNewestVersion = 6;
constexpr int kVersionOfMixtures = 3;  // Before it, `data` could not repeat.
constexpr int kVersionOfTimes = 5;     // Before it, `checkpoint_every` could only count steps.

std::string field_name(std::string_view option) {
  std::string name(option);
  std::ranges::replace(name, '-', '_');
  return name;
}

FieldProto::Type type_of(const OptionSpec& spec, bool has_time) {
  if (spec.placeholder.empty()) return FieldProto::TYPE_BOOL;
  if (spec.placeholder == "N" || (spec.placeholder == "N|TIME" && !has_time))
    return FieldProto::TYPE_INT64;
  const bool real = spec.placeholder == "X" || spec.placeholder == "SECONDS";
  return real ? FieldProto::TYPE_DOUBLE : FieldProto::TYPE_STRING;
}

// Whether `checkpoint_every` is in quotes, outside a comment.
bool has_time_in(std::string_view text) {
  constexpr std::string_view kField = "checkpoint_every";
  for (size_t at = text.find(kField); at != text.npos; at = text.find(kField, at + 1)) {
    const size_t value = text.find_first_not_of(": \t\r\n", at + kField.size());
    const size_t before = text.find_last_of("#\r\n", at);
    if (value == text.npos || (before != text.npos && text[before] == '#')) continue;
    if (text[value] == '"' || text[value] == '\'') return true;
  }
  return false;
}

// An empty message with `version`, the repeated `set`, and a field for each option.
class SettingsMessage {
 public:
  // A field has one type, so `has_time` says which `checkpoint_every` is: 500 or "10m".
  explicit SettingsMessage(bool has_time) {
    pb::FileDescriptorProto file;
    file.set_name("settings.proto");
    pb::DescriptorProto& type = *file.add_message_type();
    type.set_name("Settings");
    const auto add = [&](std::string_view option, FieldProto::Type of, bool repeats) {
      FieldProto& added = *type.add_field();
      added.set_name(field_name(option));
      added.set_number(type.field_size());
      added.set_type(of);
      added.set_label(repeats ? FieldProto::LABEL_REPEATED : FieldProto::LABEL_OPTIONAL);
    };
    add("version", FieldProto::TYPE_INT64, false);
    for (const OptionSpec& spec : option_specs()) {
      add(spec.name, type_of(spec, has_time), spec.repeats);
      if (spec.name == "model") add("set", FieldProto::TYPE_STRING, true);
    }
    message_.reset(factory_.GetPrototype(pool_.BuildFile(file)->message_type(0))->New());
  }

  pb::Message& message() { return *message_; }

  // The values of a field, as text.
  Names get(std::string_view option) const {
    const pb::FieldDescriptor* field = field_of(option);
    const pb::Reflection& fields = *message_->GetReflection();
    Names values;
    if (field->is_repeated()) {
      for (int i = 0; i < fields.FieldSize(*message_, field); ++i)
        values.push_back(fields.GetRepeatedString(*message_, field, i));
    } else if (!fields.HasField(*message_, field)) {
      return {};
    } else if (field->type() == pb::FieldDescriptor::TYPE_STRING) {
      values.push_back(fields.GetString(*message_, field));
    } else {
      pb::TextFormat::PrintFieldValueToString(*message_, field, -1, &values.emplace_back());
    }
    return values;
  }

  void add(std::string_view option, const std::string& value) {
    const pb::FieldDescriptor* field = field_of(option);
    const pb::Reflection& fields = *message_->GetReflection();
    pb::Message* to = message_.get();
    if (field->is_repeated()) return fields.AddString(to, field, value);
    switch (field->type()) {
      case pb::FieldDescriptor::TYPE_STRING: return fields.SetString(to, field, value);
      case pb::FieldDescriptor::TYPE_BOOL: return fields.SetBool(to, field, value == "true");
      case pb::FieldDescriptor::TYPE_DOUBLE:
        return fields.SetDouble(to, field, parse_real(value, option, 0, 1e30));
      default: return fields.SetInt64(to, field, parse_count(value, option, 0, INT64_MAX));
    }
  }

 private:
  const pb::FieldDescriptor* field_of(std::string_view option) const {
    return message_->GetDescriptor()->FindFieldByName(field_name(option));
  }

  pb::DescriptorPool pool_;
  pb::DynamicMessageFactory factory_;
  std::unique_ptr<pb::Message> message_;
};

}  // namespace

Options parse_options(std::string_view text, std::string_view name, const OptionCheck& also_check) {
  SettingsMessage file(has_time_in(text));
  const LineOf line_of = parse_text_format(text, name, file.message());
  for (const std::string& version : file.get("version")) {
    if (std::stoll(version) <= kNewestVersion) continue;
    refuse("{} has settings of version {}, and this weft reads up to {}", name, version,
           kNewestVersion);
  }
  // Calls `use` with each value of a field, and puts the value's line into any refusal.
  const auto each_value = [&](std::string_view option, bool repeats, const auto& use) {
    const Names values = file.get(option);
    for (int i = 0; i < std::ssize(values); ++i) {
      try {
        use(values[i]);
      } catch (const InputError& error) {
        // The values of a list in brackets have no line of their own.
        const std::string field = field_name(option);
        const int line =
            repeats ? std::max({1, line_of(field, i), line_of(field, 0)}) : line_of(field, -1);
        refuse("{}, line {}: {}", name, line, error.what());
      }
    }
  };
  Options options;
  for (const OptionSpec& spec : option_specs()) {
    const std::string option(spec.name);
    each_value(option, spec.repeats, [&](const std::string& value) {
      make_settings({{{option, value}}});
      if (also_check) also_check(option, value);
      options.values[option] = join(file.get(option), "\n");
    });
  }
  each_value("set", true, [&](const std::string& value) { options.set_size(value); });
  return options;
}

Options read_options(const std::filesystem::path& path, const OptionCheck& also_check) {
  return parse_options(read_text_file(path, kMaxTextFormatBytes), path.string(), also_check);
}

std::string to_text(const Options& options) {
  const bool has_time = is_time(options.get("checkpoint-every"));
  SettingsMessage file(has_time);
  int version = has_time ? kVersionOfTimes : 1;
  for (const OptionSpec& spec : option_specs()) {
    const std::string name(spec.name);
    if (options.get(name).empty()) continue;
    version = std::max(version, spec.since_version);
    for (const std::string& value : spec.repeats ? options.get_all(name) : Names{options.get(name)})
      file.add(name, value);
  }
  if (options.get_all("data").size() > 1) version = std::max(version, kVersionOfMixtures);
  file.add("version", std::to_string(version));
  for (const auto& [key, value] : options.sizes) file.add("set", fmt::format("{}={}", key, value));
  pb::TextFormat::Printer printer;
  printer.SetUseUtf8StringEscaping(true);
  std::string text;
  if (!printer.PrintToString(file.message(), &text)) fail("cannot write the settings as text");
  return text;
}

}  // namespace weft

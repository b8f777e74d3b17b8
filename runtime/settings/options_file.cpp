// Options as Protobuf text.
#include <google/protobuf/text_format.h>

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/files/files.h"
#include "runtime/files/text_format.h"
#include "runtime/settings/settings.h"
#include "runtime/settings/settings.pb.h"

namespace weft {
namespace {

using Field = google::protobuf::FieldDescriptor;

constexpr int kVersion = 1;

const Field& field_of(const OptionSpec& spec) {
  std::string name(spec.name);
  std::ranges::replace(name, '-', '_');
  return *proto::Settings::descriptor()->FindFieldByName(name);
}

}  // namespace

Options parse_options(std::string_view text, std::string_view name) {
  proto::Settings file;
  const LineOf line_of = parse_text_format(text, name, file);
  if (file.version() > kVersion) {
    refuse("{} has settings of version {}, and this weft reads up to {}", name, file.version(),
           kVersion);
  }
  const auto on_line = [&](int line, const auto& check) {
    try {
      check();
    } catch (const InputError& error) {
      refuse("{}, line {}: {}", name, line, error.what());
    }
  };
  Options options;
  for (const OptionSpec& spec : option_specs()) {
    const Field& field = field_of(spec);
    if (!proto::Settings::GetReflection()->HasField(file, &field)) continue;
    std::string& value = options.values[std::string(spec.name)];
    if (field.type() == Field::TYPE_STRING) {
      value = proto::Settings::GetReflection()->GetString(file, &field);
    } else {
      google::protobuf::TextFormat::PrintFieldValueToString(file, &field, -1, &value);
    }
    on_line(line_of(std::string(field.name()), -1), [&] {
      make_settings({{{std::string(spec.name), value}}});
    });
  }
  for (int i = 0; i < file.set_size(); ++i) {
    on_line(line_of("set", 0) == 0 ? 1 : std::max(line_of("set", i), line_of("set", 0)),
            [&] { options.set_size(file.set(i)); });
  }
  return options;
}

Options read_options(const std::filesystem::path& path) {
  return parse_options(read_whole_file(path, kMaxTextFormatBytes), path.string());
}

std::string to_text(const Options& options) {
  proto::Settings file;
  file.set_version(kVersion);
  const auto& fields = *proto::Settings::GetReflection();
  for (const OptionSpec& spec : option_specs()) {
    const std::string value = options.get(std::string(spec.name));
    if (value.empty()) continue;
    const Field& field = field_of(spec);
    switch (field.type()) {
      case Field::TYPE_STRING: fields.SetString(&file, &field, value); break;
      case Field::TYPE_BOOL: fields.SetBool(&file, &field, value == "true"); break;
      case Field::TYPE_DOUBLE:
        fields.SetDouble(&file, &field, parse_real(value, spec.name, 0, 1e30));
        break;
      default: fields.SetInt64(&file, &field, parse_count(value, spec.name, 0, INT64_MAX));
    }
  }
  for (const auto& [key, value] : options.sizes) file.add_set(fmt::format("{}={}", key, value));
  google::protobuf::TextFormat::Printer printer;
  printer.SetUseUtf8StringEscaping(true);
  std::string text;
  if (!printer.PrintToString(file, &text)) fail("cannot write the settings as text");
  return text;
}

}  // namespace weft

#include "runtime/data/text/candidate.h"

#include "layouts/messages.h"
#include "runtime/data/text/token_formats.h"

namespace weft {

Candidate examine(const std::filesystem::path& path, const TextSearch& search) {
  Candidate file{{path, Format::unfinished}};
  try {
    const Recognized found = recognize(path);
    file.format = found.format;
    file.bytes = InputFile(path).size();
    file.has_carriage_returns = found.head.find('\r') != std::string::npos;
    // The user's word counts for more than a guess at a file without a header.
    const bool guessed = found.format == Format::unknown ||
                         (extension_of(path) == ".bin" &&
                          (found.format == Format::text || found.format == Format::cifar10 ||
                           found.format == Format::cifar100));
    if (search.has_token_type && guessed) file.format = Format::raw_tokens;
    if (file.format == Format::npy) file.unusable = why_no_tokens(found.head, path.string());
    if (file.format != Format::text && (search.only_texts || !holds_tokens(file.format)))
      file.unusable = describe(found);
  } catch (const InputError& error) {
    file = {{path, Format::unfinished}, "damaged, or a broken link", error.what()};
  }
  return file;
}

bool is_paperwork(const std::filesystem::path& path) {
  const std::string name = path.filename().string();
  const std::string stem = name.substr(0, name.find('.'));
  const std::string lower = lower_case(stem);
  return lower.starts_with("readme") || lower == "merges" || lower == "vocab" ||
         lower == "requirements" || lower == "cmakelists" ||
         (lower.starts_with("license") &&
          (words_of(stem).size() < 3 || stem.starts_with("LICENSE")));
}

void refuse_file(const Candidate& file, const TextSearch& search) {
  if (!file.error.empty()) throw InputError(file.error);
  std::string_view advice = search.only_texts ? "Only plain text can be tokenized." : kTextFormats;
  if (file.format == Format::records) {
    advice = "Save them as Parquet or JSON Lines.";
  } else if (holds_records(file.format)) {
    advice = "Records go straight to --data, for --task classify, next-token or text-to-text.";
  } else if (file.format == Format::unknown && !search.only_texts) {
    advice = "If it is raw tokens, give --token-type. If it is text, save it as UTF-8.";
  }
  refuse("{} is {}. {}", file.path.string(), file.unusable, advice);
}

}  // namespace weft

#include "runtime/files/format.h"

#include <algorithm>
#include <regex>

#include "layouts/messages.h"
#include "runtime/files/files.h"
#include "runtime/files/text_stream.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  Format format;
  std::string_view what;
  std::string_view remedy = {};
};

constexpr std::string_view kUnpack = "unpack it first";
constexpr std::string_view kSaveAsPicture = "save it as PNG, JPEG, BMP or WebP";
constexpr std::string_view kSaveAsText = "save it as plain text or CSV";
constexpr std::string_view kSaveArrays = "save each of its arrays with numpy.save";
constexpr std::string_view kNoPickles =
    "only Python reads these. Save weights as safetensors and arrays with numpy.save, and download "
    "CIFAR's binary version";

// Each is long enough that no text or file of raw tokens starts with it by chance.
constexpr Signature kSignatures[] = {
    {0, "\x88\xD8\x34\x01", Format::llm_c, "a token file of llm.c"},  // 20240520
    {0, "\xA1\xD9\x34\x01", Format::llm_c, "a token file of llm.c"},  // 20240801
    {0, "MMIDIDX\0\0"sv, Format::megatron_index, "the index of Megatron's tokens"},
    {0, "\x93NUMPY", Format::npy, "a NumPy array"},
    {16, "\xDE\xC0\xEF\xBE", Format::lmdb, "an LMDB database"},
    {0, "\x89PNG\r\n\x1A\n", Format::png, "a PNG picture"},
    {0, "\xFF\xD8\xFF", Format::jpeg, "a JPEG picture"},
    {8, "WEBPVP8", Format::webp, "a WebP picture"},
    {0, "PAR1\x15", Format::parquet, "a Parquet file of records"},
    {0, "ARROW1\0\0"sv, Format::records, "an Arrow file of records"},
    {0, "Obj\x01\x04", Format::records, "an Avro file of records"},
    {0, "SQLite format 3\0"sv, Format::records, "an SQLite database of records"},
    {0, "version https://git-lfs", Format::unfinished, "a Git LFS pointer",
     "fetch its content with 'git lfs pull'"},
    {0, "PK\x03\x04", Format::unfinished, "a zip archive", kUnpack},
    {0, "\xFD\x37zXZ", Format::unfinished, "an xz archive", kUnpack},
    {4, "1AY&SY", Format::unfinished, "a bzip2 archive", kUnpack},
    {0, "\x28\xB5\x2F\xFD", Format::unfinished, "a zstd archive", kUnpack},
    {0, "\x04\x22\x4D\x18", Format::unfinished, "an LZ4 archive", kUnpack},
    {0, "7z\xBC\xAF\x27\x1C", Format::unfinished, "a 7z archive", kUnpack},
    {0, "Rar!\x1A\x07", Format::unfinished, "a RAR archive", kUnpack},
    {257, "ustar\0"sv, Format::unfinished, "a tar archive", kUnpack},
    {257, "ustar  \0"sv, Format::unfinished, "a tar archive", kUnpack},
    {0, "GIF87a", Format::foreign, "a GIF picture", kSaveAsPicture},
    {0, "GIF89a", Format::foreign, "a GIF picture", kSaveAsPicture},
    {4, "ftypheic", Format::foreign, "a HEIC picture", kSaveAsPicture},
    {4, "ftypavif", Format::foreign, "an AVIF picture", kSaveAsPicture},
    {0, "%PDF-1.", Format::foreign, "a PDF document", kSaveAsText},
    {0, "%PDF-2.", Format::foreign, "a PDF document", kSaveAsText},
    {0, "{\\rtf1", Format::foreign, "an RTF document", kSaveAsText},
    {0, "\xD0\xCF\x11\xE0\xA1\xB1", Format::foreign, "an Office document", kSaveAsText},
    {0, "\x89HDF\r\n", Format::foreign, "an HDF5 file", kSaveArrays},
    {0, "GGUF\x03\0"sv, Format::foreign, "a GGUF model", "weft reads safetensors"},
    {0, "TNTIDX\0\0"sv, Format::foreign, "the index of Megatron's old lazy format",
     "preprocess the text with --dataset-impl mmap"},
    {0, "\x80\x02\x8A\x0A\x6C\xFC", Format::foreign, "a file of torch.save", kNoPickles},
};

// These have a signature that raw tokens might start with, or none, or that of a zip archive.
struct Extension {
  std::string_view extensions;
  Format format;
  std::string_view what;
  std::string_view remedy = {};
};
constexpr Extension kExtensions[] = {
    {".npz", Format::foreign, "a NumPy archive", kSaveArrays},
    {".pt .pth .ckpt", Format::foreign, "a file of torch.save", kNoPickles},
    {".pkl .pickle", Format::foreign, "a Python pickle", kNoPickles},
    {".safetensors", Format::foreign, "a safetensors file", "give weights to --init or --from"},
    {".docx .xlsx .odt .ods .epub", Format::foreign, "a document or spreadsheet", kSaveAsText},
    {".tif .tiff", Format::foreign, "a TIFF picture", kSaveAsPicture},
    {".pbm .pgm .ppm", Format::foreign, "a Netpbm picture", kSaveAsPicture},
    {".arrow .feather", Format::records, "an Arrow file of records"},
    {".tfrecord .tfrecords", Format::records, "a TFRecord file of records"},
};
constexpr std::string_view kRawTokenExtensions =
    ".bin .dat .raw .tok .tokens .ids .u16 .u32 .uint16 .uint32";

bool is_among(std::string_view word, std::string_view words) {
  return fmt::format(" {} ", words).find(fmt::format(" {} ", word)) != std::string::npos;
}

bool starts_like_markup(std::string_view head) {
  const size_t first = std::min(head.find_first_not_of(" \t\r\n\xEF\xBB\xBF"), head.size());
  const std::string start = lower_case(head.substr(first, 16));
  return start.starts_with("<!doctype html") || start.starts_with("<html") ||
         start.starts_with("<head") || start.starts_with("<?xml");
}

// "BM", the file's size, four reserved bytes, the pixels' offset, and the size of the next header.
bool starts_like_bmp(std::string_view head) {
  if (head.size() < 18 || !head.starts_with("BM") || head.substr(12, 2) != "\0\0"sv) return false;
  return head.substr(15, 3) == "\0\0\0"sv &&
         "\x0C\x28\x34\x38\x40\x6C\x7C"sv.find(head[14]) != std::string_view::npos;
}

// Tokens may start like IDX, and then its header must also agree with the file's size.
bool is_idx(const fs::path& path, std::string_view head, bool named_like_tokens) {
  if (head.size() < 4 || !head.starts_with("\0\0"sv) || head[3] < 1 || head[3] > 4) return false;
  double bytes = idx_value_bytes(head[2]);
  if (bytes == 0 || !named_like_tokens) return bytes > 0;
  const size_t header = 4 + 4 * head[3];
  for (size_t at = 4; at < header && header <= head.size(); at += 4) {
    double size = 0;
    for (const uint8_t byte : head.substr(at, 4)) size = 256 * size + byte;
    bytes *= size;
  }
  return InputStream(path).compressed() ||
         bytes + static_cast<double>(header) == static_cast<double>(InputFile(path).size());
}

// CIFAR has no header either, but each record starts with labels that are below `limits`.
bool has_cifar_labels(const fs::path& path, const std::vector<uint8_t>& limits) {
  constexpr int64_t kChecked = 32;
  const int64_t record = kCifarPixels + std::ssize(limits);
  const std::string head = read_head(path, kChecked * record);
  if (std::ssize(head) % record != 0) return false;
  bool small_tokens = true;  // Tokens of a tiny vocabulary would all pass for labels.
  for (int64_t at = 0; at < std::ssize(head); ++at) {
    const auto byte = static_cast<uint8_t>(head[at]);
    if (at % record < std::ssize(limits) && byte >= limits[at % record]) return false;
    small_tokens = small_tokens && (at % 2 == 0 || byte == 0);
  }
  return !small_tokens;
}

Recognized recognize_headerless(const fs::path& path) {
  if (extension_of(path) == ".bin") {
    const std::string name = lower_case(path.filename().string());
    if (name.starts_with("data_batch_") || name.starts_with("test_batch.") ||
        has_cifar_labels(path, {10})) {
      return {Format::cifar10, "a file of CIFAR-10's images"};
    }
    if (has_cifar_labels(path, {20, 100}))
      return {Format::cifar100, "a file of CIFAR-100's images"};
  }
  return {Format::raw_tokens, "a file of raw tokens"};
}

// Random bytes are one tenth control characters, and tokens with their zero bytes far more.
bool is_text(std::string_view head, bool strictly) {
  const auto controls = std::ranges::count_if(head, [](uint8_t byte) {
    return byte < ' ' && (byte < '\t' || byte > '\r') && byte != '\x1B';
  });
  if (!strictly) return controls * 50 <= std::ssize(head);
  return controls == 0 && head.starts_with(TextDecoder(kUtf8).convert(head, false));
}

Recognized recognize_text(std::string_view text, const std::string& extension) {
  static const std::regex kJsonObject(R"(^\s*(\[\s*)?\{\s*"[^"]*"\s*:)");
  static const std::regex kHeaderOfRecords(
      R"re(^(?=[^\r\n]*[,;\t])("?\w*"?[,;\t])*"?(text|label|prompt|sentence|source|question)"?([,;\t]"?\w+"?)*[\r\n])re",
      std::regex::icase);
  const std::string start(text.substr(0, 200));
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos && text.size() < 1000)
    return {Format::empty, "empty"};
  if (is_among(extension, ".jsonl .ndjson"))
    return {Format::json_records, "a JSON Lines file of records"};
  if (extension == ".json" || std::regex_search(start, kJsonObject))
    return {Format::json_records, "a JSON or JSON Lines file of records"};
  if (extension == ".tsv") return {Format::csv, "a TSV file of records"};
  if (extension == ".csv" || std::regex_search(start, kHeaderOfRecords))
    return {Format::csv, "a CSV file of records"};
  return {Format::text, "plain text"};
}

// Replaces the `head` of a text by its UTF-8.
Recognized recognize_content(const fs::path& path, std::string& head) {
  const std::string extension = extension_of(path);
  const bool named_like_tokens = is_among(extension, kRawTokenExtensions);
  std::error_code unreadable;
  if (extension == ".bin" && !head.empty() && fs::exists(megatron_index_of(path), unreadable))
    return {Format::megatron, "a token file of Megatron"};
  for (const Extension& known : kExtensions) {
    if (!head.empty() && is_among(extension, known.extensions))
      return {known.format, known.what, known.remedy};
  }
  // Markup is a fair text to learn, but not when it is as short as an error page.
  const bool is_corpus = starts_like_markup(head) && extension != ".bin" &&
                         (is_among(extension, ".html .xml") || InputFile(path).size() > 500'000);
  if (Recognized found = recognize_signature(head); found.format != Format::unknown && !is_corpus)
    return found;
  if (is_idx(path, head, named_like_tokens))
    return {Format::idx, "an IDX file of images or labels"};
  if (named_like_tokens && !is_text(head, extension == ".bin")) return recognize_headerless(path);
  if (head.starts_with("\x80\x02}") || head.starts_with("\x80\x04\x95"))
    return {Format::foreign, "a Python pickle", kNoPickles};

  const std::string encoding = encoding_of(head);
  std::string text = encoding == kUtf8 ? head : TextDecoder(encoding).convert(head, false);
  const bool has_mark = text.starts_with(kByteOrderMark);
  // Without a mark, only its name tells UTF-16 from 16-bit tokens of a small vocabulary.
  const bool named_like_text = is_among(extension, ".txt .text .md .csv .tsv .json .jsonl .ndjson");
  if (!is_text(has_mark || named_like_text ? text : head, false)) return {};
  head = text.substr(has_mark ? kByteOrderMark.size() : 0);
  return recognize_text(head, extension);
}

}  // namespace

Recognized recognize_signature(std::string_view head) {
  if (head.empty()) return {Format::empty, "empty"};
  for (const Signature& known : kSignatures) {
    if (head.substr(std::min(known.offset, head.size())).starts_with(known.bytes))
      return {known.format, known.what, known.remedy};
  }
  if (starts_like_bmp(head)) return {Format::bmp, "a BMP picture"};
  if (starts_like_markup(head)) {
    return {Format::unfinished,
            "an HTML or XML page, probably the error page of a failed download"};
  }
  return {};
}

Recognized recognize(const fs::path& path) {
  std::string head = read_head(path);
  Recognized found = recognize_content(path, head);
  found.head = std::move(head);
  return found;
}

std::string describe(const Recognized& file) {
  return fmt::format("{}{}{}", file.what, file.remedy.empty() ? "" : "; ", file.remedy);
}

std::string describe_wrong_file(std::string_view head, std::string_view wanted) {
  const Recognized found = recognize_signature(head);
  return found.format == Format::unknown ? fmt::format("not {}", wanted) : describe(found);
}

bool is_named_as_packed(const fs::path& path) {
  return is_among(lower_case(path.extension().native()), ".gz .zst .zstd");
}

std::string extension_of(const fs::path& path) {
  return lower_case((is_named_as_packed(path) ? path.stem() : path).extension().native());
}

fs::path megatron_index_of(fs::path tokens) {
  const bool capitals = tokens.extension() == ".BIN";
  if (is_named_as_packed(tokens)) tokens.replace_extension();
  return tokens.replace_extension(capitals ? ".IDX" : ".idx");
}

int idx_value_bytes(uint8_t type) {
  // Unsigned and signed bytes, a gap, int16, int32, float32 and float64.
  constexpr int kBytes[] = {1, 1, 0, 2, 4, 4, 8};
  return type >= 0x08 && type <= 0x0E ? kBytes[type - 0x08] : 0;
}

}  // namespace weft

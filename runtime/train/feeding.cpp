#include "runtime/train/feeding.h"

#include <algorithm>

#include "runtime/job/graphs.h"

namespace weft {
namespace {

size_t field_of(const Feed& feed, const Fields& fields) {
  const auto field = std::ranges::find(fields, feed.name, &Field::name);
  if (field == fields.end() || field->type != feed.type || !feed.shape.has("batch") ||
      feed.shape.without({"batch"}).sizes() != field->shape.sizes()) {
    refuse(
        "the model asks for an input '{}' that is no field of its task. Only a program with its "
        "own loop can give that",
        feed.name);
  }
  return field - fields.begin();
}

}  // namespace

std::vector<Range> rows_needed(const Compiled& compiled) {
  std::vector<Range> rows;
  for (const Feed& feed : compiled.feeds) {
    if (feed.shape.rank() > 0 && volume(feed.box) > 0 && feed.name != kRealExamples)
      rows.push_back(feed.box[0]);
  }
  return rows;
}

ExampleParts parts_needed(const Compiled& compiled, const Fields& fields) {
  ExampleParts parts;
  for (const Field& field : fields) {
    Box& part = parts.emplace_back(field.shape.rank());
    for (const Feed& feed : compiled.feeds) {
      if (feed.name != field.name || feed.box.size() != part.size() + 1 || volume(feed.box) == 0)
        continue;
      for (size_t d = 0; d < part.size(); ++d) part[d] = enclose(part[d], feed.box[d + 1]);
    }
  }
  return parts;
}

bool feed_counts(int64_t real_examples, const Feed& feed, std::byte* out,
                 std::span<const int64_t> skipped_rows) {
  if (feed.name == kExampleShare) {
    const int64_t counted = std::max<int64_t>(real_examples - std::ssize(skipped_rows), 1);
    write_scalar(static_cast<float>(1.0 / static_cast<double>(counted)), out);
  } else if (feed.name == kRealExamples) {
    auto* flags = reinterpret_cast<float*>(out);
    for (int64_t row = feed.box[0].begin; row < feed.box[0].end; ++row)
      *flags++ = row < std::min(real_examples, feed.examples.end) &&
                         !std::ranges::binary_search(skipped_rows, row)
                     ? 1
                     : 0;
  } else {
    return false;
  }
  return true;
}

void feed_batch(const LoadedBatch& batch, const Fields& fields, int64_t step, const Feed& feed,
                std::byte* out) {
  if (feed_counts(batch.real_examples, feed, out, batch.skipped_rows)) return;
  if (asks_for_step(feed)) return write_scalar(static_cast<int32_t>(step), out);
  const size_t field = field_of(feed, fields);
  Box held = batch.part_of(field);
  held.insert(held.begin(), feed.box[0]);
  copy_box(batch.values(field, held[0]).data(), held, feed.box, out);
}

}  // namespace weft

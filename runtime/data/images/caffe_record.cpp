#include "runtime/data/images/caffe_record.h"

#include "layouts/messages.h"
#include "runtime/data/images/caffe.pb.h"
#include "runtime/files/format.h"

namespace weft {
namespace {

// Field 1 is a message in Caffe2's records, and a number in Caffe's.
constexpr char kCaffe2FirstByte = 0x0A;

int32_t checked_label(double value) {
  if (to_label(value) < 0) refuse_label("the record", fmt::format("{}", value));
  return to_label(value);
}

CaffeRecord from_datum(std::string_view value) {
  caffe::Datum datum;
  if (!datum.ParseFromArray(value.data(), static_cast<int>(value.size())) ||
      (datum.data().empty() && datum.float_data().empty())) {
    refuse("the record is neither Caffe's Datum nor Caffe2's TensorProtos, or is damaged");
  }
  CaffeRecord record;
  record.label = checked_label(datum.label());
  record.encoded = datum.encoded() ||
                   (datum.channels() == 0 && is_picture(recognize_signature(datum.data()).format));
  record.stored = {{datum.height(), datum.width(), datum.channels()}, true};
  record.bytes = std::move(*datum.mutable_data());
  if (record.bytes.empty())
    record.floats.assign(datum.float_data().begin(), datum.float_data().end());
  return record;
}

CaffeRecord from_tensors(std::string_view value, const ImageShape& hint) {
  caffe::Tensors tensors;
  if (!tensors.ParseFromArray(value.data(), static_cast<int>(value.size())))
    refuse("the record is damaged: it starts like Caffe2's TensorProtos, but is not one");
  if (tensors.protos_size() < 2) refuse("the record has an image but no label");
  const caffe::Tensor& label = tensors.protos(1);
  const int labels = label.int32_data_size() + label.int64_data_size() + label.float_data_size();
  if (labels != 1) refuse("the record has {} labels instead of one", labels);

  CaffeRecord record;
  record.label =
      checked_label(label.int32_data_size() == 1   ? label.int32_data(0)
                    : label.int64_data_size() == 1 ? static_cast<double>(label.int64_data(0))
                                                   : label.float_data(0));
  caffe::Tensor& image = *tensors.mutable_protos(0);
  record.encoded = image.string_data_size() > 0;
  record.bytes =
      std::move(record.encoded ? *image.mutable_string_data(0) : *image.mutable_byte_data());
  if (record.encoded) return record;
  record.stored =
      interpret_dimensions({image.dims().begin(), image.dims().end()}, hint, "the record");
  if (record.bytes.empty())
    record.floats.assign(image.float_data().begin(), image.float_data().end());
  if (record.bytes.empty() && record.floats.empty())
    record.floats.assign(image.int32_data().begin(), image.int32_data().end());
  return record;
}

}  // namespace

CaffeRecord parse_caffe_record(std::string_view value, const ImageShape& hint) {
  CaffeRecord record =
      value.starts_with(kCaffe2FirstByte) ? from_tensors(value, hint) : from_datum(value);
  if (record.encoded) return record;
  check_shape(record.stored.shape, "the record");
  const size_t values = std::max(record.bytes.size(), record.floats.size());
  if (values != values_in(record.stored.shape)) {
    refuse("the record has {} pixel values, but its size of {} needs {}", values,
           to_string(record.stored.shape), values_in(record.stored.shape));
  }
  for (const float pixel : record.floats) {
    if (!std::isfinite(pixel)) refuse("the record has a pixel that is {}", pixel);
  }
  return record;
}

}  // namespace weft

#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "layouts/messages.h"
#include "runtime/data/pictures/raster.h"

namespace weft {

Raster decode_webp(std::string_view bytes, const std::string& name) {
  const WebPData file{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&file),
                                                                    WebPDemuxDelete);
  WebPBitstreamFeatures features;
  if (!chunks || WebPGetFeatures(file.bytes, file.size, &features) != VP8_STATUS_OK)
    refuse("{} is a damaged WebP: it is cut short, or its header is wrong", name);
  if (features.has_animation != 0) refuse("{} is an animated WebP; save one frame of it", name);
  check_picture_size(features.height, features.width, name);

  const int channels = features.has_alpha != 0 ? 4 : 3;
  Raster out{{features.height, features.width, channels}};
  out.samples.resize(values_in(out.shape));
  const auto decode = channels == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  if (decode(file.bytes, file.size, out.samples.data(), out.samples.size(),
             features.width * channels) == nullptr) {
    refuse("{} is a damaged WebP: its pixels cannot be decoded", name);
  }
  WebPChunkIterator exif;
  if (WebPDemuxGetChunk(chunks.get(), "EXIF", 1, &exif) != 0)
    out.exif.assign(exif.chunk.bytes, exif.chunk.bytes + exif.chunk.size);
  WebPDemuxReleaseChunkIterator(&exif);
  return out;
}

}  // namespace weft

"""Writes small BMP and WebP pictures with Pillow, each beside a PNG of what Pillow reads from it.

python tests/reference/make_pictures.py
"""

import random
from pathlib import Path

from PIL import Image, ImageOps

FOLDER = Path(__file__).parent / "pictures"


def save(picture: Image.Image, name: str, **options: object) -> None:
    picture.save(FOLDER / name, None, **options)
    seen = ImageOps.exif_transpose(Image.open(FOLDER / name))
    assert seen is not None
    seen.convert("RGBA").save(FOLDER / f"{name}.png", exif=b"")


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    noise = Image.frombytes("RGBA", (7, 5), random.Random(0).randbytes(7 * 5 * 4))
    for mode in ("1", "L", "P", "RGB", "RGBA"):
        save(noise.convert("RGB").convert(mode), f"{mode.lower()}.bmp")
    turned = Image.Exif()
    turned[0x0112] = 3
    save(noise.convert("RGB"), "lossy.webp", quality=80)
    save(noise.convert("RGB"), "turned.webp", lossless=True, exif=turned.tobytes())
    save(noise, "clear.webp", lossless=True)


if __name__ == "__main__":
    main()

"""Recognises images by their content, and makes the scaled copy that both pages and models get."""

import re
import zlib
from dataclasses import dataclass
from io import BytesIO
from typing import IO, TYPE_CHECKING

from orchestra.core import limits

if TYPE_CHECKING:
    from PIL.Image import Image

# The longest edge of a scaled image. Anthropic scales anything larger down itself, and no other provider's limit is
# lower.
EDGE = 1568
PICTURE_BYTES = 1024 * 1024
# The most pixels that are decoded. A file of a few kilobytes can claim gigabytes of them.
PIXELS = 50_000_000
_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/heic": rb"....ftyp(hei[cxms]|hev[cx]|mif1|msf1)",
}
IMAGE_TYPES = frozenset(_SIGNATURES)
_PHOTOS = ("image/jpeg", "image/heic")


@dataclass(frozen=True)
class ScaledImage:
    """A scaled copy of an image that is upright, not animated and without metadata.

    It is a PNG or a JPEG, because not every provider accepts other formats.
    """

    data: bytes
    shape: tuple[int, int]


def image_type(head: bytes) -> str | None:
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)


def scale_image(file: IO[bytes], media_type: str) -> ScaledImage | None:
    """Returns a scaled copy of an image, or None if it is broken or too large. It blocks, so run it in a thread."""
    from PIL import Image, ImageOps

    try:
        file = _without_damaged_metadata(file) if media_type == "image/png" else file
        with Image.open(file, formats=[_decoder_for(media_type)]) as image:
            # A JPEG can be decoded at a fraction of its size.
            image.draft("RGB", (EDGE, EDGE))
            if image.width * image.height > PIXELS:
                return None
            scaled = _in_colour(image)
            scaled.thumbnail((EDGE, EDGE))
            return _encoded(_on_white(ImageOps.exif_transpose(scaled)), is_photo=media_type in _PHOTOS)
    except Exception:
        # Pillow answers broken files with many kinds of error.
        return None


def _decoder_for(media_type: str) -> str:
    """Returns Pillow's name for a format, once its decoder is loaded."""
    if media_type != "image/heic":
        return media_type.removeprefix("image/").upper()
    import pi_heif

    # It turns the photo upright itself, and resets the orientation in its metadata.
    pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    return "HEIF"


def _without_damaged_metadata(png: IO[bytes]) -> IO[bytes]:
    """Drops a PNG's optional chunks that have a wrong checksum. Browsers ignore those, and Pillow refuses the file."""
    png.seek(0)
    (kept := BytesIO()).write(png.read(8))
    while len(head := png.read(8)) == 8:
        kind, rest = head[4:], png.read(min(int.from_bytes(head[:4]), limits.ATTACHMENT_BYTES) + 4)
        if kind[:1].isupper() or zlib.crc32(kind + rest[:-4]) == int.from_bytes(rest[-4:]):
            kept.write(head + rest)
    return kept


def _in_colour(image: "Image") -> "Image":
    if image.mode == "I;16":
        # Converting it as it is would turn all but the darkest greys white.
        image = image.point(lambda level: level / 256)
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _on_white(image: "Image") -> "Image":
    """Flattens an image onto white. Some providers put black behind transparency, which would hide black ink."""
    from PIL import Image

    flat = Image.new("RGB", image.size, "white")
    flat.paste(image, mask=image if image.mode == "RGBA" else None)
    return flat


def _encoded(image: "Image", *, is_photo: bool) -> ScaledImage:
    """Encodes an image as PNG, which keeps a screenshot's text sharp, or as JPEG if it is a photo or too large."""
    if not is_photo:
        image.save(encoded := BytesIO(), "PNG")
        if encoded.tell() <= PICTURE_BYTES:
            return ScaledImage(encoded.getvalue(), image.size)
    for quality in (85, 60, 30, 10):
        image.save(encoded := BytesIO(), "JPEG", quality=quality)
        if encoded.tell() <= PICTURE_BYTES:
            break
    return ScaledImage(encoded.getvalue(), image.size)

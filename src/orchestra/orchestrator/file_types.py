"""Works out the media type of a new attachment, and makes the scaled copy of an image."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from mimetypes import MimeTypes
from typing import IO

from orchestra.core.images import IMAGE_TYPES, ScaledImage, image_type, scale_image

# Images are decoded one at a time, because one can take up to 200 MB.
_DECODER = ThreadPoolExecutor(1, "pictures")
_UNKNOWN = "application/octet-stream"


async def examine(content: IO[bytes], name: str) -> tuple[str, ScaledImage | None]:
    """Returns a file's media type and, if it is an image, its scaled copy.

    The type may be guessed from the file's name, but only the content can show that it is an image.
    """
    content.seek(0)
    if (kind := image_type(content.read(16))) and (
        picture := await asyncio.get_running_loop().run_in_executor(_DECODER, scale_image, content, kind)
    ):
        return kind, picture
    guess, packing = (await asyncio.to_thread(MimeTypes)).guess_type(f"./{name}")
    return _UNKNOWN if guess is None or packing or guess in IMAGE_TYPES else guess, None

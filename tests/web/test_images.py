"""The scaled copy of an image, and the names of files."""

import random
import re
import subprocess
import sys
from io import BytesIO

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from orchestra.core import images
from orchestra.core.messages.attachments import safe_name, shown_name
from support.samples.documents import sample
from support.samples.images import image, opened


def scaled(data):
    return images.scale_image(BytesIO(data), images.image_type(data))


@pytest.mark.parametrize(
    ("kind", "mode", "colour", "seen"),
    [
        ("PNG", "RGBA", (0, 0, 0, 0), (255, 255, 255)),
        ("PNG", "I;16", 32768, (128, 128, 128)),
        ("GIF", "P", "red", (255, 0, 0)),
        ("JPEG", "CMYK", (0, 0, 0, 0), (255, 255, 255)),
    ],
)
def test_any_kind_of_image_becomes_one_that_every_provider_takes(kind, mode, colour, seen):
    copy = opened(scaled(image(kind, mode=mode, colour=colour)).data)
    assert (copy.format, copy.getpixel((0, 0))) == ("JPEG" if kind == "JPEG" else "PNG", seen)


def test_a_phones_photo_is_turned_upright_and_loses_its_metadata():
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "A maker"
    picture = scaled(image("JPEG", (4000, 2000), exif=exif))
    assert (picture.shape, b"A maker" in picture.data) == ((784, 1568), False)


def test_a_heic_photo_becomes_an_upright_jpeg_and_a_broken_one_gets_no_copy():
    copy = opened(scaled(photo := sample("photo.heic")).data)
    assert (copy.format, copy.size) == ("JPEG", (64, 128))
    assert [max(range(3), key=copy.getpixel((32, y)).__getitem__) for y in (10, 118)] == [0, 2]
    assert scaled(photo[:300]) is None


def test_an_image_that_does_not_compress_still_fits():
    noise = Image.frombytes("RGB", (1200, 1200), random.Random(1).randbytes(3 * 1200 * 1200))
    noise.save(data := BytesIO(), "PNG", compress_level=0)
    assert len(scaled(data.getvalue()).data) <= images.PICTURE_BYTES


def test_a_broken_image_and_one_of_too_many_pixels_get_no_copy():
    assert scaled(image(size=(500, 500))[:200]) is None
    assert scaled(image(size=(8000, 7000), mode="1")) is None


def test_the_server_starts_without_pillow():
    check = "import sys, orchestra.app; sys.exit('PIL' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_a_name_is_shown_on_one_line_without_its_folder_or_marks_that_reverse_it():
    assert shown_name("/tmp/re\u0301sume\u0301\n \u202egpj.exe ") == "résumé gpj.exe"


@given(st.text(max_size=255))
def test_any_name_becomes_one_plain_name_in_a_folder(name):
    safe = safe_name(2**62, name)
    assert len(safe.encode()) <= 255
    assert re.fullmatch(r"\d+-([\w.-]|[^\x00-\x7f\s])*", safe)

"""Images for tests to attach."""

from io import BytesIO

from PIL import Image


def image(kind="PNG", size=(64, 48), mode="RGB", colour="red", **options):
    Image.new(mode, size, colour).save(encoded := BytesIO(), kind, **options)
    return encoded.getvalue()


def opened(data):
    return Image.open(BytesIO(data))

"""Documents that LibreOffice made. The script `make` beside them makes them again."""

from io import BytesIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile


def sample(name):
    return Path(__file__).with_name(name).read_bytes()


def edited(document, part, old, new):
    """Returns an Office file, given by its name or bytes, with a piece of one of its parts replaced."""
    data = sample(document) if isinstance(document, str) else document
    with ZipFile(BytesIO(data)) as original, ZipFile(copy := BytesIO(), "w", ZIP_DEFLATED) as archive:
        assert old in original.read(part)
        for each in original.namelist():
            archive.writestr(each, original.read(each).replace(old, new) if each == part else original.read(each))
    return copy.getvalue()

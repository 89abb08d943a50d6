import pytest

from orchestra.settings import Settings
from orchestra.store.engine import open_data
from support.released import KEY, store_released


@pytest.fixture
def place(request, tmp_path):
    """Gives the settings of an installation that does not exist yet."""

    def place(name, kind="sqlite", **more):
        url = request.getfixturevalue("postgres").new_database() if kind == "postgresql" else None
        return Settings(**{"data": tmp_path / name, "database_url": url, "secret_key": None, "preambles": None} | more)

    return place


@pytest.fixture(scope="session")
def upgraded(tmp_path_factory):
    """The bytes of an up-to-date SQLite database with rows in almost every table."""
    store_released(Settings(data=(data := tmp_path_factory.mktemp("upgraded")), database_url=None))
    open_data(data, None, copy_first=False).dispose()
    return (data / "orchestra.db").read_bytes()


@pytest.fixture
def home(place, upgraded):
    settings = place("home")
    (settings.data / "preambles/parts").mkdir(parents=True)
    (settings.data / "orchestra.db").write_bytes(upgraded)
    (settings.data / "secret.key").write_text(f"{KEY}\n")
    (settings.data / "host-id").write_text("one\n")
    (settings.data / "preambles/parts/größe.j2").write_text("Mine.")
    return settings

import io
import os
import tarfile
from contextlib import closing

import pytest

from orchestra.backups import workspaces
from orchestra.backups.create import back_up
from orchestra.backups.restore import restore
from orchestra.host.projects import file_walk
from support.installation import Installation
from support.project_team import team_of
from support.released import connected_to, rows_of

WORK = (
    "cd app; echo forty-two > answer.txt; git commit -qam Unpublished; echo draft > new; chmod +x new; ln -s new link;"
    "echo report > ignored/report; mkdir ignored/__pycache__; touch ignored/__pycache__/x; echo plan > ~/plan;"
    "echo B=2 >> ignored/env"
)
LOOK = "cd app; git log -1 --format=%s; git status --short; test -x link && cat link ignored/* ~/plan; ls ignored"


def shell(command):
    return [{"tool": "shell", "arguments": {"command": command}}, "Done."]


def last_result(admin):
    turn = admin.settled("dev")[-1]
    return admin.items(f"/channels/dev/turns/{turn['id']}/calls")[0]["result"]


def test_unpublished_work_survives_a_restore_into_a_new_folder(tmp_path):
    (tmp_path / "old").mkdir(), (tmp_path / "new").mkdir()
    with closing(Installation(tmp_path / "old")) as old, closing(Installation(tmp_path / "new")) as new:
        admin = old.start().human("ada", admin=True)
        with team_of(admin, tmp_path / "remotes") as team:
            team.register("app", setup="mkdir ignored; echo installed > ignored/deps; echo A=1 > ignored/env")
            admin.script("coder", *shell(WORK), permissions=["shell"], approvals="auto")
            admin.channel("dev", ["coder"], projects=["app"])
            admin.say("dev", "Work.")
            last_result(admin)
            old.run("backup", str(backup := tmp_path / "backup.tar.gz"))
            with tarfile.open(backup) as tar:
                ignored = [name for name in tar.getnames() if name.startswith("workspaces/dev/app/ignored/")]
            assert ignored == ["workspaces/dev/app/ignored/env", "workspaces/dev/app/ignored/report"]

            # As people do, the new server is tried before the restore.
            new.start().stop()
            new.run("restore", str(backup))
            admin = new.start().human("eve", admin=True)
            admin.patch("/agents/coder", runner={"kind": "script", "replies": shell(LOOK)})
            admin.say("dev", "Look.")
            expected = "Unpublished ?? link ?? new draft installed A=1 B=2 report plan deps env report"
            assert " ".join(last_result(admin).split()).endswith(expected)
            assert [path.name for path in (new.data / "workspaces/dev").glob("*app*")] == ["app"]
            assert not [text for _, text in admin.transcript("dev") if "lacks" in text]


@pytest.fixture
def channel(home):
    """The name of one whose workspace is on the local host, with a checkout that is ready."""
    with connected_to(home) as engine, engine.begin() as connection:
        connection.exec_driver_sql("UPDATE checkouts SET state = 'ready'")
        connection.exec_driver_sql("DELETE FROM workspaces WHERE channel_id != (SELECT min(channel_id) FROM checkouts)")
        connection.exec_driver_sql("DELETE FROM checkouts WHERE channel_id NOT IN (SELECT channel_id FROM workspaces)")
        [(name, host)] = connection.exec_driver_sql(
            "SELECT name, host FROM workspaces JOIN channels ON id = channel_id"
        )
    (home.data / "host-id").write_text(host.partition("/")[2])
    return name


def restored(home, place, tmp_path):
    said = back_up(home, tmp_path / "backup.tar.gz") + restore(there := place("there"), tmp_path / "backup.tar.gz")
    rows = rows_of(there)
    notes = [row["text"] for row in rows["messages"] if "was restored" in row["text"]]
    return [line for line in said if "lacks" in line], notes, {row["state"] for row in rows["checkouts"]}


def test_a_missing_workspace_is_named_and_its_checkout_is_not_ready(home, channel, place, tmp_path):
    said, [note], states = restored(home, place, tmp_path)
    assert said == [f"Of #{channel}, the backup lacks the workspace."] * 2
    assert "was not published is gone" in note and states == {"cloning"}


def test_a_workspace_on_another_host_is_named(home, channel, place, tmp_path):
    (home.data / "host-id").write_text("another")
    said, [note], states = restored(home, place, tmp_path)
    assert len(said) == 2 and all("on another host" in each for each in [*said, note]) and states == {"ready"}


def test_what_cannot_be_read_is_named_and_no_link_or_pipe_is_followed(home, channel, place, tmp_path, monkeypatch):
    monkeypatch.setattr(file_walk, "DEPTH", 3)
    (workspace := home.data / "workspaces" / channel).joinpath("a/b").mkdir(parents=True)
    (workspace / "up").symlink_to(home.data)
    (workspace / os.fsdecode(b"caf\xe9")).write_text("kept")
    os.mkfifo(workspace / "pipe")
    said, [note], _ = restored(home, place, tmp_path)
    assert len(said) == 2 and all(f"could not read: workspaces/{channel}/a/b" in each for each in [*said, note])
    there = tmp_path / "there/workspaces" / channel
    assert sorted(os.fsencode(path.name) for path in there.iterdir()) == [b"a", b"caf\xe9", b"up"]
    assert (there / "up").readlink() == home.data


def test_a_workspace_that_is_there_stays_and_one_that_was_freed_comes_back(home, channel, tmp_path):
    for name in (channel, "freed"):
        (home.data / "workspaces" / name).mkdir(parents=True)
        (home.data / "workspaces" / name / "notes").write_text("old")
    back_up(home, tmp_path / "backup.tar.gz")
    (home.data / "workspaces" / channel / "notes").write_text("newer")
    (home.data / "workspaces/freed").rename(tmp_path / "gone")
    restore(home, tmp_path / "backup.tar.gz")
    assert [(home.data / "workspaces" / name / "notes").read_text() for name in (channel, "freed")] == ["newer", "old"]


def test_nothing_is_unpacked_through_a_link(tmp_path):
    (outside := tmp_path / "outside").mkdir(), (staged := tmp_path / "staged").mkdir()
    link, unpacker = tarfile.TarInfo("workspaces/dev/link"), workspaces.Unpacker(staged)
    link.type, link.linkname = tarfile.SYMTYPE, str(outside)
    unpacker.take(link, None)
    for name in ("workspaces/dev/link/file", "workspaces/dev/../../../outside/file"):
        unpacker.take(tarfile.TarInfo(name), io.BytesIO(b"x"))
    with pytest.raises(FileExistsError):
        unpacker.finish()
    assert list(outside.iterdir()) == []

from base64 import b64encode

import pytest

from orchestra.host.tools import file_search

pytestmark = pytest.mark.anyio


@pytest.fixture
async def agent(agent, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/notes").write_text("needle of the host\n")
    await agent.output(
        f"mkdir -p src/deep node_modules/x; ln -s {tmp_path}/private link; mkfifo pipe; printf 'needle\\0' > image;"
        "printf 'hay\\nA Needle\\n' > src/deep/a.py; echo needle > node_modules/x/b.js; echo '-v $(x)' > ./-n"
    )
    return agent


async def test_a_listing_enters_no_link_and_no_bulky_folder_unasked(agent):
    listed = ["-n", "image", "link", "node_modules/", "pipe", "src/", "src/deep/", "src/deep/a.py"]
    assert (await agent.call("list_files")).text.split("\n") == listed
    assert "node_modules/x/b.js" in (await agent.call("list_files", path="/workspace/node_modules")).text


async def test_a_search_finds_lines_in_any_case_and_takes_its_words_as_text(agent):
    assert (await agent.call("search_files", pattern="ne+dle|pin")).text.split("\n") == [
        "src/deep/a.py:2:A Needle",
        "[Binary files that match: image.]",
        "[Not searched unless `path` names them: node_modules.]",
        "[Links, which were not followed: link.]",
    ]
    assert (await agent.call("search_files", pattern=r"-v \$\(x", path="-n")).text == "-n:1:-v $(x)"
    assert "b.js" in (await agent.call("search_files", pattern="needle", path="node_modules")).text
    assert (await agent.call("search_files", pattern="absent", path="src")).text == "Nothing matches."


async def test_bad_paths_and_patterns_are_explained(agent):
    for path, cause in (("link", "leads outside"), ("..", "leads outside"), ("absent", "No such file")):
        assert cause in (await agent.call("list_files", path=path)).text
        assert cause in (await agent.call("search_files", pattern="needle", path=path)).text
    for pattern in ("(", "*.py", "[z-a]", r"\p{Nonsense}"):
        result = await agent.call("search_files", pattern=pattern)
        assert result.is_error and "not a valid regular expression" in result.text
    assert "searched by itself" in (await agent.call("search_files", pattern=r"hay\nA")).text


async def test_long_answers_and_slow_patterns_are_cut_off(agent, monkeypatch):
    await agent.output("mkdir many; cd many; seq 1100 | xargs touch; seq 300 > 1; printf 'a%.0s' {1..400} > ../slow")
    assert len((await agent.call("list_files")).text.split("\n")) == file_search.ENTRIES + 1
    assert (await agent.call("search_files", pattern="[0-9]", path="many")).text.endswith("pattern or the path.]")
    monkeypatch.setattr(file_search, "SEARCH_S", 0.3)
    slow = await agent.call("search_files", pattern=r"(a*)(a*)(a*)(a*)\4\3\2\1[^a]?\1$", path="slow")
    assert "was ended after 0.3 s" in slow.text


async def put(agent, files):
    writes = (f"echo {b64encode(data).decode()} | base64 -d > 'd/{name}'" for name, data in files.items())
    await agent.output(f"mkdir d; {'; '.join(writes)}")


async def search(agent, pattern, **more):
    return (await agent.call("search_files", pattern=pattern, path="d", **more)).text.split("\n")


async def test_a_pattern_means_what_it_does_in_perl_and_grep_in_any_script(agent):
    lines = ["PORT = 8080", "export\t<div>", "Привет, МИР", "数据库密码", 'f"{e}"', "cafe\u0301 Straße"]
    await put(agent, {"f": "\r\n".join([*lines, ""]).encode()})
    for pattern, numbers in {
        r"PORT = \d+$": [1],
        r"(?i)\bport\b(?=\s*=)": [1],
        r"(?-i)port": [2],
        r"^(?:ex)?port\s.+?>$": [2],
        r"\<port\> = [[:digit:]]{4}|\<div\>": [1, 2],
        r"^\w+, \bмир\b": [3],  # noqa: RUF001
        r"\p{Han}{3}\x{5bc6}.$": [4],
        r'"{e}|\Q80$\E': [5],
        "CAFÉ strasse": [6],
    }.items():
        assert await search(agent, pattern) == [f"d/f:{number}:{lines[number - 1]}" for number in numbers], pattern


async def test_files_are_searched_however_they_were_saved_or_else_named(agent):
    text = "titre=Société\r\n"
    saved = {"bom": "utf-8-sig", "legacy": "cp1252", "unmarked": "utf-16-le", "wide": "utf-16"}
    await put(agent, {name: text.encode(encoding) for name, encoding in saved.items()})
    bom, legacy, wide = (f"d/{name}:1:titre=Société" for name in ("bom", "legacy", "wide"))
    note = "[Not UTF-8, so only their ASCII can match unless you give their `encoding`: d/legacy.]"
    binary = "[Binary files that match: d/unmarked.]"
    assert await search(agent, "^titre") == [bom, legacy.replace("é", "\ufffd"), wide, binary, note]
    assert await search(agent, "société$") == [bom, wide, note]
    assert await search(agent, "société$", encoding="windows-1252") == [bom, legacy, wide]


async def test_a_long_line_is_cut_around_its_match_and_names_keep_their_script(agent):
    await put(agent, {"会議\u3000メモ": b"a" * 5000 + b"needle" + b"b" * 5000})
    assert await search(agent, "needle") == [f"d/会議\u3000メモ:1:[…] {'a' * 100}needle{'b' * 194} […]"]
    assert (await agent.call("list_files", path="d")).text == "d/会議\u3000メモ"

import pytest

from orchestra.host.tools import finding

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
    assert (await agent.call("search_files", pattern="ne+dle|pin")).text == "src/deep/a.py:2:A Needle"
    assert (await agent.call("search_files", pattern=r"-v \$\(x", path="-n")).text == "-n:1:-v $(x)"
    assert "b.js" in (await agent.call("search_files", pattern="needle", path="node_modules")).text
    assert (await agent.call("search_files", pattern="absent")).text == "Nothing matches."


async def test_bad_paths_and_patterns_are_explained(agent):
    for path, cause in (("link", "leads outside"), ("..", "leads outside"), ("absent", "No such file")):
        assert cause in (await agent.call("list_files", path=path)).text
        assert cause in (await agent.call("search_files", pattern="needle", path=path)).text
    assert "Unmatched" in (await agent.call("search_files", pattern="(")).text


async def test_long_answers_and_slow_patterns_are_cut_off(agent, monkeypatch):
    await agent.output("mkdir many; cd many; seq 1100 | xargs touch; seq 300 > 1; printf 'a%.0s' {1..400} > ../slow")
    assert len((await agent.call("list_files")).text.split("\n")) == finding.ENTRIES + 1
    assert (await agent.call("search_files", pattern="[0-9]", path="many")).text.endswith("pattern or the path.]")
    monkeypatch.setattr(finding, "SEARCH_S", 0.3)
    slow = await agent.call("search_files", pattern=r"(a*)(a*)(a*)(a*)\4\3\2\1[^a]?\1$", path="slow")
    assert "was ended after 0.3 s" in slow.text

import html
import re


def test_the_page_marks_hits_links_them_and_pages_back(site, join, fresh):
    reader, name, agent = join(), fresh("found"), fresh("echo")
    site.admin.script(agent, "<b>Zébra</b> replied")
    site.admin.channel(name, [agent], members=[reader.handle], mention_only=True)
    oldest = [site.admin.say(name, f"zebra {number}") for number in range(25)][0]  # noqa: RUF015
    site.admin.say(name, f"@{agent} go")
    [turn] = site.admin.settled(name)
    first = reader.http.get("/search", params={"q": "ZEBRA"}).text
    assert "&lt;b&gt;<mark>Zébra</mark>&lt;/b&gt; replied" in first
    assert re.findall(r'href="(\S+/turns/\d+)"', first) == [f"/channels/{name}/turns/{turn['id']}"]
    second = reader.http.get(html.unescape(re.search(r'href="(\S+)" rel="next"', first)[1])).text
    assert re.findall(r'href="(\S+\?at=\d+)"', second) == [f"/channels/{name}?at={oldest['seq']}"]
    assert "Nothing found" in join().http.get("/search", params={"q": "zebra"}).text


def test_a_refused_search_names_the_limit_and_keeps_what_was_typed(join):
    answer = join().http.get("/search", params={"q": "x" * 1001})
    assert answer.status_code == 422 and "at most 1000 characters" in answer.text and "x" * 1001 in answer.text

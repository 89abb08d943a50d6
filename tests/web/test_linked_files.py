import re

from support.agent_session import require_sandbox


def test_on_the_page_only_a_link_to_an_attached_file_is_live(site, join, fresh):
    require_sandbox()
    member, name = join(), fresh("maker")
    write = {"tool": "write_file", "arguments": {"path": "a b.csv", "content": "1,2"}}
    site.admin.script(name, write, "[The table](a%20b.csv) [The rest](/workspace/gone.csv)", permissions=["shell"])
    site.admin.channel(name, [name], members=[member.handle])
    site.admin.say(name, "go")
    site.admin.settled(name)
    page = member.http.get(f"/channels/{name}").text
    assert member.http.get(re.search(r'href="([^"]+)"[^>]*>The table</a>', page)[1]).content == b"1,2"
    assert "</a> The rest (<code>gone.csv</code>)" in page

"""Projects, changes and hosts as the wire carries them: who gets what, and that agents' text stays text."""

import re
from concurrent.futures import ThreadPoolExecutor
from html import unescape

import pytest
from websockets.exceptions import ConnectionClosed

from orchestra.protocol.checks import CheckResult
from support.fakes.git_server import Origin
from support.fakes.manual_host import manual_host
from support.installation import eventually
from support.samples.changes import COMMIT, branch, file_change, markup, request_to_publish


@pytest.fixture(scope="session")
def app(site, tmp_path_factory):
    source = Origin(tmp_path_factory.mktemp("remotes")).path
    return site.admin.post("/projects", name="app", source=str(source), env={"KEY": "a-dummy-value"})


@pytest.fixture
def at_work(site, host, app, fresh):
    """Opens a channel with the project, and returns its name and a turn in flight."""

    def at_work(*members):
        coder, channel = fresh("coder"), fresh("dev")
        site.admin.script(coder, "unused", host=host.name, permissions=["shell", "publish"])
        site.admin.channel(channel, [coder], projects=["app"], members=[each.handle for each in members])
        site.admin.say(channel, "Go.")
        return channel, host.turn(coder)

    return at_work


def listing(visitor, host, channel, *branches):
    with ThreadPoolExecutor() as pool:
        response = pool.submit(visitor.http.get, f"/ui/channels/{channel}/changes/app")
        host.answer("workspace.changes", branches=branches)
        return response.result().json()["html"]


def lines_path(channel, html):
    return f"/ui/channels/{channel}/" + unescape(re.search(r'data-load="([^"]+)"', html)[1])


def kept_as_text(html):
    assert "<img src=x" not in html
    return set(re.findall(r"<img src=x id=(\w+)>", unescape(html)))


def test_only_admins_manage_projects_and_hosts_and_nobody_is_shown_a_value(app, host, join):
    member, admin = join(), join(admin=True)
    for path in ("/projects", "/projects/app", "/new-project", "/hosts"):
        assert (member.http.get(path).status_code, admin.http.get(path).status_code) == (403, 200)
    assert "a-dummy-value" not in admin.http.get("/projects/app").text
    form = member.http.get("/new-channel").text
    assert 'name="projects" value="app"' in form
    assert not any(text in form for text in (app["source"], 'href="/hosts"', 'href="/projects"'))
    headers = {"X-CSRF-Token": member.csrf()}
    assert member.http.delete(f"/api/v1/hosts/{host.name}/tokens", headers=headers).status_code == 403


def test_the_channel_form_offers_a_restricted_project_only_to_its_users_and_where_it_is_in_use(site, app, join, fresh):
    user, other, name, channel = join(), join(), fresh("restricted"), fresh("dev")
    site.admin.post("/projects", name=name, source=app["source"], users=[user.handle])
    site.admin.channel(channel, [], projects=[name], owner=other.handle)
    assert name in user.http.get("/new-channel").text
    assert name not in other.http.get("/new-channel").text
    assert f'value="{name}" checked' in other.http.get(f"/channels/{channel}/settings").text


def test_a_diff_is_read_only_by_members_of_its_own_channel(host, at_work, join, access, site):
    member, outsider = join(), join()
    (channel, _), (elsewhere, _) = at_work(member), at_work(outsider)
    path = lines_path(channel, listing(member, host, channel, branch(file_change("a.txt", "SECRET"))))
    assert "SECRET" in member.http.get(path).text
    for asked in (path, f"/ui/channels/{channel}/changes/app"):
        assert (outsider.http.get(asked).status_code, access(site).http.get(asked).status_code) == (404, 401)
    with ThreadPoolExecutor() as pool:
        response = pool.submit(outsider.http.get, path.replace(channel, elsewhere))
        host.answer("workspace.changes", branches=[])
        assert response.result().status_code == 404


def test_names_subjects_and_diffs_stay_text(host, at_work, join):
    channel, _ = at_work(member := join())
    changed = file_change(markup("path") + "\n\u202e", markup("line"), old_path=markup("old"), status="renamed")
    names = {"folder": "app@" + markup("folder"), "branch": markup("branch")}
    html = listing(member, host, channel, branch(changed, subject=markup("subject"), author=markup("author"), **names))
    assert kept_as_text(html) == {"path", "old", "folder", "branch", "subject", "author"}
    assert "\u202e" not in html
    assert kept_as_text(member.http.get(lines_path(channel, html)).json()["html"]) == {"line"}


def test_set_up_output_a_request_to_publish_and_what_is_left_stay_text(site, host, at_work, join):
    channel, turn = at_work(member := join())
    turn.setup("app", "failed", f"{markup('output')}\nlast")
    turn.ask_to_publish(request_to_publish(markup("title"), markup("body"), markup("subject")))
    turn.published("app", COMMIT, "https://example.com/" + '"><i>')
    page = member.http.get(f"/channels/{channel}").text
    assert kept_as_text(page) == {"output", "title", "body", "subject"}
    assert '"><i>' not in page
    assert "workspace/move" not in page

    site.admin.post(f"/channels/{channel}/close", status="finished")
    host.answer("workspace.release", left=[markup("left")])
    eventually(lambda: site.admin.get(f"/channels/{channel}/workspace")["state"] == "kept")
    page = member.http.get(f"/channels/{channel}").text
    assert "left" in kept_as_text(page)
    assert "workspace/discard" not in page


def test_a_checks_name_and_output_and_a_reason_stay_text(at_work, join):
    channel, turn = at_work(member := join())
    failed = CheckResult(name=markup("name"), commit=COMMIT, passed=False, exit_code=1, output=markup("output"))
    parts = {"checks": [failed], "reason": markup("reason"), "test_changes": [markup("path")]}
    turn.ask_to_publish(request_to_publish("Fix it").model_copy(update=parts))
    assert kept_as_text(member.http.get(f"/channels/{channel}").text) == {"name", "output", "reason", "path"}


def test_an_agents_description_cannot_pass_for_what_the_host_says(at_work, join):
    channel, turn = at_work(member := join())
    turn.ask_to_publish(request_to_publish("Real", request_to_publish("Another", subject="Something harmless").text))
    agents, _, hosts = member.http.get(f"/channels/{channel}").text.rpartition("What follows is from the host.")
    assert ("harmless" in agents, "harmless" in hosts, "Fix it" in hosts) == (True, False, True)


def test_a_note_that_only_quotes_the_announcement_of_a_push_gets_no_link(at_work, join):
    channel, turn = at_work(member := join())
    turn.fail("@a pushed 0123abcd to orchestra/dev of app. Pull request: https://example.com/1")
    page = member.http.get(f"/channels/{channel}").text
    assert ("https://example.com/1" in page, 'href="https://example.com/1' in page) == (True, False)


def test_a_request_to_publish_from_backstage_reaches_only_its_approver_but_the_link_reaches_all(
    site, host, app, join, fresh
):
    member, approver = join(), join()
    sam, coder, office = fresh("sam"), fresh("coder"), fresh("office")
    site.admin.script(sam, "unused", host=host.name)
    site.admin.script(coder, "unused", host=host.name, permissions=["publish"], approvers=[approver.handle])
    people = [member.handle, approver.handle]
    site.admin.channel(office, [sam, coder], mode="secretary", secretary=sam, members=people, projects=["app"])
    site.admin.say(office, "Go.")
    host.turn(sam).call("dispatch", agents=[coder], instruction="Do it.")
    crew = host.turn(coder)
    with member.follow(office) as socket:
        crew.ask_to_publish(request_to_publish("SECRET", "SECRET"))
        crew.published("app", COMMIT, "https://example.com/pull/7")
        assert "SECRET" not in str(member.frames_until(socket, "Pull request #7"))
    assert "SECRET" not in member.http.get(f"/channels/{office}").text
    assert "SECRET" in approver.http.get(f"/channels/{office}").text


def test_revoking_ends_the_links_of_that_name_alone_and_spares_the_servers_own_host(site, host):
    def online():
        return {(each["name"], each["id"]) for each in site.admin.items("/hosts") if each["online"]}

    own = eventually(lambda: {each for each in online() if each[0] == "local"})
    with manual_host(site, "local") as revoked:
        assert site.admin.http.delete("/hosts/local/tokens").status_code == 200
        with pytest.raises(ConnectionClosed):
            revoked.turn("nobody")
    assert online() >= {*own, (host.name, "one")}
    assert ("local", "one") not in online()
    assert site.admin.http.delete("/hosts/local/tokens").status_code == 404

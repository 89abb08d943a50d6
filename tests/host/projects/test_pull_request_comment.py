import asyncio

import pytest

from orchestra.core.projects.own_comments import is_own
from orchestra.protocol import tool_calls
from support.fakes.fake_server import until
from support.project_host import FIX

pytestmark = pytest.mark.anyio


@pytest.fixture
async def agent(site):
    agent = await site.agent(on_github=True)
    await agent.output(FIX)
    await agent.call("publish", project="app", title="Fix")
    return agent


async def comment(agent, body="Done.", **more):
    return await agent.call("pull_request_comment", project="app", body=body, **more)


def posted(site):
    comments = [*site.github.lists["pulls/comments"], *site.github.lists["issues/comments"]]
    return [each["body"].partition("\n\n<!--")[0] for each in comments if is_own(each["body"])]


def asked(site):
    return f"line-{site.github.add_comment('Why?', to='pulls/comments', path='a.py', line=7)['id']}"


async def test_an_answer_is_shown_on_a_card_and_posted_once_in_each_place(site, agent):
    first, second = asked(site), asked(site)
    results = await asyncio.gather(*(comment(agent, reply_to=each) for each in (first, f"[{first}]", second, "")))
    assert sorted(result.text.split()[0] for result in results) == ["Not", "Posted", "Posted", "Posted"]
    assert f"Answer grace ({first}) on {site.github.pulls[0]['html_url']}\n\nDone." in site.cards
    cards = len(site.cards)
    assert "Not posted again" in (await comment(agent, " Done.\r\n", reply_to=first)).text and len(site.cards) == cards
    await comment(agent, "And tested.", reply_to=first)
    assert sorted(posted(site)) == ["And tested.", "Done.", "Done.", "Done."]


async def test_a_comment_whose_response_was_lost_is_not_posted_by_the_retry(site, agent, monkeypatch):
    route = site.github.route

    def losing(method, *request):
        answer = route(method, *request)
        return (502, {}, {"message": "Bad Gateway"}) if method == "POST" else answer

    monkeypatch.setattr(site.github, "route", losing)
    assert "HTTP 502" in (await comment(agent)).text
    assert "Not posted again" in (await comment(agent)).text and posted(site) == ["Done."]


async def test_a_replayed_turn_does_not_answer_again_in_other_words(site, agent):
    first, second = asked(site), asked(site)
    await comment(agent, reply_to=first)
    await agent.finish()
    await site.server.wake(1, attempt=2, generation=agent.generation)
    await until(lambda: agent.turn)
    assert "Not posted again" in (await comment(agent, "It is done.", reply_to=first)).text
    await comment(agent, "This too.", reply_to=second)
    await agent.finish()
    await agent.begin()
    await comment(agent, "One more thing.", reply_to=first)
    assert posted(site) == ["Done.", "This too.", "One more thing."]


async def test_nothing_is_posted_that_is_declined_misaddressed_or_a_command(site, agent):
    assert "There is no comment 'line-1'" in (await comment(agent, reply_to="line-1")).text
    assert "starts with /merge" in (await comment(agent, "Done.\r /merge")).text
    site.github.upsets["/comments"].append((500, {}, {"message": "Oops"}))
    assert "may be there already" in (await comment(agent)).text
    await comment(agent, "/usr/bin/env and `/merge` are only text.")

    async def decline(_):
        return tool_calls.AskAnswer(go_on=True, text="Declined by ada.")

    site.server.answers[tool_calls.ASK.name] = decline
    assert (await comment(agent)).text == "Nothing was posted. Declined by ada."
    assert posted(site) == ["/usr/bin/env and `/merge` are only text."]

"""Tool calls from servers that bend the Chat Completions format. None may be lost, merged or made up."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestra.host.runners.model.call_deltas import CallAssembly, CallDelta
from orchestra.protocol.turns import CALL
from support.fakes.fake_server import model
from support.fakes.provider_endpoint import Status
from support.fakes.provider_formats import DONE, chat, chunk
from support.fakes.provider_formats import call_delta as d

pytestmark = pytest.mark.anyio

SET, READ = "set_status", "read_transcript"
A, B = '{"status": "a"}', '{"status": "b"}'
BOTH = [(SET, A), (SET, B)]

BENDS = {
    "interleaved": ([d(0, "x", SET, A[:5]), d(1, "y", SET, B[:5]), d(0, arguments=A[5:]), d(1, arguments=B[5:])], BOTH),
    "all at index 0": ([d(0, "x", SET, A), d(0, "y", SET, B)], BOTH),
    "no index": ([d(None, "x", SET, A[:5]), d(arguments=A[5:]), d(None, "y", SET, B)], BOTH),
    "no id": ([d(0, None, SET, A), d(1, "", SET, B)], BOTH),
    "one id for all": ([d(0, "x", SET, A), d(1, "x", SET, B)], BOTH),
    "neither index nor id": ([d(name=SET), d(arguments=A), d(name=SET), d(arguments=B)], BOTH),
    "the same call twice": ([d(0, "x", SET, A), d(0, "x", SET, A)], [(SET, A), (SET, A)]),
    "name in every delta": ([d(0, "x", SET, A[:5]), d(0, "x", SET, A[5:]), d(0, "x", SET, "")], [(SET, A)]),
    "a new id in every delta": ([d(0, "x", SET, A[:5]), d(0, "y", SET, A[5:9]), d(0, "z", None, A[9:])], [(SET, A)]),
    "a new index in every delta": ([d(0, "x", SET, ""), d(1, arguments=A[:5]), d(2, arguments=A[5:])], [(SET, A)]),
    "name in pieces": ([d(0, "x", "set_"), d(0, name="status"), d(0, arguments=A)], [(SET, A)]),
    "name after arguments": ([d(0, "x", None, A), d(0, name=SET)], [(SET, A)]),
    "no name": ([d(0, "x", None, A)], [("unnamed", A)]),
    "no arguments": ([d(0, name=READ), d(0, name=SET, arguments=A)], [(READ, "{}"), (SET, A)]),
    "empty arguments first": ([d(0, "x", SET, "{}"), d(0, arguments=A)], [(SET, A)]),
    "no arguments, then the same header": (
        [d(0, "x", READ, ""), d(arguments="{}"), d(0, "x", READ, ""), d(arguments='{"limit": 1}')],
        [(READ, "{}"), (READ, '{"limit": 1}')],
    ),
    "arguments as an object": ([d(0, "x", SET, json.loads(A))], [(SET, A)]),
    "an empty delta": ([d(0, "x", SET, A), {"index": 1}], [(SET, A)]),
    "broken JSON, then a call": ([d(0, None, SET, A[:-1]), d(0, None, SET, B)], [(SET, A[:-1]), (SET, B)]),
    "a nested object in a delta of its own": (
        [d(0, "x", SET, '{"a": '), d(0, "x", SET, B), d(0, "x", SET, "}")],
        [(SET, f'{{"a": {B}}}')],
    ),
}


@pytest.mark.parametrize("together", [False, True], ids=["a chunk each", "one chunk"])
@pytest.mark.parametrize("bend", BENDS)
async def test_every_call_is_made_once_under_an_id_of_its_own(link, provider, bend, together):
    deltas, expected = BENDS[bend]
    groups = [deltas] if together else [[delta] for delta in deltas]
    # Such servers also say "stop" where the format has "tool_calls".
    provider.will([*(chunk({"tool_calls": group}) for group in groups), chunk({}, "stop"), DONE], chat("Done."))
    await link.start(model(provider.url))
    assert (await link.take()).response.text == "Done."
    calls = [report.call for report in link.all(CALL)]
    assert [(call.name, call.arguments) for call in calls] == expected
    ids = [call.id for call in calls]
    assert len(set(ids) - {""}) == len(calls)
    _, _, asked, *results = provider.requests[1].body["messages"]
    assert [call["id"] for call in asked["tool_calls"]] == [result["tool_call_id"] for result in results] == ids


async def test_done_stands_for_a_finish_reason_and_an_empty_event_is_skipped(link, provider):
    provider.will(
        [b"data: \n\n", chunk({"tool_calls": [d(0, "x", SET, A)]}), DONE], [chunk({"content": "Done."}), DONE]
    )
    await link.start(model(provider.url))
    assert (await link.take()).response.text == "Done."
    assert [report.call.arguments for report in link.all(CALL)] == [A]


async def test_a_deadline_in_gos_words_is_no_overflow(link, provider):
    provider.will(Status(503, {"error": "context deadline exceeded"}), chat("Done."))
    await link.start(model(provider.url))
    assert (await link.take()).response.text == "Done."


arguments = st.dictionaries(
    st.text("a{}", min_size=1, max_size=2),
    st.recursive(st.text('a{}":', max_size=4), lambda inner: st.dictionaries(st.just("k"), inner), max_leaves=3),
    min_size=1,
    max_size=2,
).map(json.dumps)
habits = st.sampled_from(["own", "shared", "none"])


@given(
    st.lists(st.tuples(st.sampled_from([SET, READ]), arguments), min_size=1, max_size=4),
    st.tuples(habits, habits, st.booleans(), st.booleans()),
    st.integers(1, 40),
)
def test_any_mix_of_habits_gives_back_the_calls(calls, habit, size):
    indexes, ids, repeats_id, repeats_name = habit
    assembly = CallAssembly([SET, READ])
    for number, (name, text) in enumerate(calls):
        index = {"own": number, "shared": 0, "none": None}[indexes]
        call_id = {"own": f"call_{number}", "shared": "call", "none": ""}[ids]
        for start in range(0, len(text), size):
            piece_id, piece_name = call_id * (repeats_id or not start), name * (repeats_name or not start)
            assembly.add(CallDelta(index, piece_id, piece_name, text[start : start + size]))
    assert [(call.name, call.arguments) for call in assembly.calls] == calls

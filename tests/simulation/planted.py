"""Slips of one line, to be patched into the real code. The simulation must catch each, by the promise it breaks."""

import inspect
import pkgutil
import textwrap
from contextlib import contextmanager
from types import CodeType
from typing import NamedTuple


class Plant(NamedTuple):
    invariant: int
    function: str
    right: str
    wrong: str


PLANTS = {
    "forget-the-client-id": Plant(
        1, "actions.channels.messages:post_message", "client_id=client_id,", "client_id=None,"
    ),
    "tell-of-an-edit-again": Plant(
        1, "actions.turns.edit_notices:take_edit_notice", "db.update(entry, **newest)", "pass"
    ),
    "tell-no-thread-of-an-edit": Plant(
        1, "actions.turns.edit_notices:take_edit_notice", "if is_thread(channel)", "if False"
    ),
    "tell-of-a-review-again": Plant(1, "actions.forges.pull_requests:take_news", "watch != asked or ", ""),
    "post-a-file-twice": Plant(1, "actions.turns.file_uploads:finish_file", "discard(ctx.db, id=replaced)", "pass"),
    "lose-files-in-a-pass": Plant(1, "actions.turns.host_reports:_end", " and not files", ""),
    "keep-a-stopped-turns-files": Plant(1, "actions.turns.end:abort", "discard_files(locked, turn)", "pass"),
    "skip-the-boundary-of-a-pass": Plant(2, "actions.turns.end:end_as_pass", "_boundary(locked, turn)", "pass"),
    "order-a-replay-on-no-host": Plant(
        2, "actions.hosts.connections:host_arrived", "generation.id not in holds and", "False and"
    ),
    "replay-a-held-turn": Plant(2, "actions.turns.start:_start", "turn.held_attempt == turn.attempt - 1", "False"),
    "keep-waiting-with-a-place": Plant(2, "actions.turns.place_waits:report_place", "=report.waits", "=True"),
    "start-beside-an-idle-agent": Plant(2, "core.coding_places:assign_places", "ahead < free", "ahead < unused"),
    "send-one-more-request": Plant(2, "queries.provider_queues:must_wait", "ahead >=", "ahead >"),
    "fall-back-after-a-stop": Plant(2, "actions.turns.host_reports:_end", "reported.go_on and ", ""),
    "trust-a-silent-node": Plant(
        2, "orchestrator.cluster.postgres_node:PostgresNode._take_part", " or nodes.silences != self._silences", ""
    ),
    "trust-a-node-that-was-away": Plant(
        2, "orchestrator.cluster.postgres_node:PostgresNode._welcome", "node != self.id", "False"
    ),
    "announce-the-directory-later": Plant(
        2, "actions.context:Actions._may_relay_later", " and Notification(DIRECTORY) not in ctx.notifications", ""
    ),
    "leave-jobs-out-of-a-stop": Plant(3, "actions.turns.unfinished_work:unfinished_work", "running(locked)", "[]"),
    "leave-steering-out-of-a-stop": Plant(
        3, "actions.turns.unfinished_work:unfinished_work", "midturn_inputs.deferred_inputs(locked)", "[]"
    ),
    "leave-threads-out-of-a-stop": Plant(3, "actions.turns.stop:stop", "if with_threads:", "if False:"),
    "leave-threads-out-of-a-change": Plant(
        3, "actions.channels.settings:_change", "for each in (locked, *threads):", "for each in (locked,):"
    ),
    "let-a-stopped-turn-go-on": Plant(
        3, "actions.turns.host_reports:ReportedTurn.go_on", "is State.ACTIVE", "in IN_FLIGHT"
    ),
    "count-a-retired-report": Plant(
        4, "actions.turns.host_reports:reported_turn", "generation.retired_at is None and not", "not"
    ),
    "take-a-batch-again": Plant(5, "actions.jobs.job_reports:report_batch", "batch.number >", "batch.number >="),
    "tell-no-job-result": Plant(5, "actions.jobs.lifecycle:result_of", "text=job.result, ", ""),
    "drop-interim-replies": Plant(5, "actions.turns.dispatches:end_dispatch", "dispatch.interim or ()", "()"),
    "forget-who-is-owed": Plant(5, "actions.turns.end:end_as_pass", "settle_debts(locked, turn, None)", "pass"),
    "allow-one-more-turn": Plant(
        6, "core.turns.input_queue:choose_turn_for_input", "allowance_left > 0", "allowance_left >= 0"
    ),
    "let-jobs-wake-for-free": Plant(
        6, "core.turns.input_queue:choose_turn_for_input", "in FROM_A_HUMAN", 'in (*FROM_A_HUMAN, "job")'
    ),
    "allow-one-more-unattended-turn": Plant(
        6, "core.turns.unattended:must_hold_unattended", "started >= allowance", "started > allowance"
    ),
    "share-a-turn-with-a-webhook": Plant(
        6, "core.turns.input_queue:choose_turn_for_input", "turn.unattended != unattended", "False"
    ),
    "feed-both-lanes": Plant(7, "queries.channels.messages:events_after", '{"lane": "front"}', "{}"),
    "show-crew-drafts": Plant(7, "queries.turns.status:turn_view", "access.reads(lane_of(turn.role))", "True"),
}


@contextmanager
def planted(plant):
    """Swaps the function's code, so it does not matter who has imported it."""
    found = pkgutil.resolve_name(f"orchestra.{plant.function}")
    function = inspect.unwrap(getattr(found, "fget", found))
    source, sound = textwrap.dedent(inspect.getsource(function)), function.__code__
    if source.count(plant.right) != 1:
        raise LookupError(f"{plant.function} no longer has {plant.right!r} once: bring {__file__} up to date")
    module = compile(source.replace(plant.right, plant.wrong), sound.co_filename, "exec")
    [function.__code__] = [each for each in module.co_consts if isinstance(each, CodeType)]
    try:
        yield
    finally:
        function.__code__ = sound

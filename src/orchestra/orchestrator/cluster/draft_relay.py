"""Copies replies in progress to the other nodes. Only the masked text leaves the node that a host sent it to."""

import asyncio
from dataclasses import replace
from typing import Any

from orchestra.actions.context import Actions
from orchestra.live.drafts import ReplyDraft
from orchestra.live.notifier import Notification, drafts_of
from orchestra.orchestrator.cluster.node import JOINED, Node

_DRAFTS = "drafts"
# The pause between messages to other nodes, so that the tokens of many agents are sent together.
_REST_S = 0.02


class DraftRelay:
    def __init__(self, actions: Actions, node: Node) -> None:
        self._actions, self._node = actions, node
        # For the drafts written on this node: what the other nodes have, and the turns whose text has changed since.
        self._sent: dict[int, ReplyDraft] = {}
        self._changed: set[int] = set()
        self._is_resting = False
        node.on(_DRAFTS, self._copy)
        node.on(JOINED, self._send_whole)

    def changed(self, draft: ReplyDraft) -> None:
        self._actions.notifier.notify([Notification(drafts_of(draft.channel_id), draft.turn)])
        if self._node.id:
            self._changed.add(draft.turn)
            if not self._is_resting:
                self._send()

    def _send_whole(self, *_: object) -> None:
        self._changed |= self._sent.keys()
        self._sent = {}
        if not self._is_resting:
            self._send()

    def _send(self) -> None:
        drafts = self._actions.drafts
        self._sent = {turn: sent for turn, sent in self._sent.items() if drafts.get(turn)}
        changes = [self._change(draft) for turn in self._changed if (draft := drafts.get(turn)) and not draft.is_copy]
        self._changed, self._is_resting = set(), bool(changes)
        if changes:
            self._node.tell(_DRAFTS, changes)
            asyncio.get_running_loop().call_later(_REST_S, self._send)

    def _change(self, draft: ReplyDraft) -> dict[str, Any]:
        sent, self._sent[draft.turn] = self._sent.get(draft.turn), draft
        offset = len(sent.text) if sent and sent.source == draft.source and draft.text.startswith(sent.text) else 0
        shown = replace(draft, text=draft.text[offset:], unmasked="", is_copy=True)
        return {"offset": offset, "draft": vars(shown)}

    def _copy(self, _: int, changes: list[dict[str, Any]]) -> None:
        for change in changes:
            if self._actions.drafts.copy(draft := ReplyDraft(**change["draft"]), change["offset"]):
                self._actions.notifier.notify([Notification(drafts_of(draft.channel_id), draft.turn)])

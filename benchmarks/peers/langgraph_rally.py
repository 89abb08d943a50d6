"""Two LangGraph nodes pass a message back and forth, with a checkpoint on the disk before each goes on.

It runs in the peers' environment, and prints its figures as JSON. The state is LangGraph's `MessagesState`, or the
`DeltaChannel` of messages from the example in its own source, with the default snapshot frequency.
"""

import json
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import closing
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, HumanMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.types import Command

FIRST_TURNS = 2
WARM_UP = 20
FULL = 2


class DeltaState(TypedDict):
    messages: Annotated[list[Any], DeltaChannel(_messages_delta_reducer)]


def rally(schema: type, saver: SqliteSaver, replies: dict[str, str], hand_offs: int) -> dict[str, float]:
    clocks: list[tuple[float, float]] = []
    turns = hand_offs + FIRST_TURNS

    def player(name: str, other: str) -> Callable[[Any], Command]:
        def reply(_: Any) -> Command:
            clocks.append((time.perf_counter(), time.process_time()))
            message = AIMessage(replies[name], name=name, id=str(len(clocks)))
            return Command(update={"messages": [message]}, goto=other if len(clocks) < turns else END)

        return reply

    builder = StateGraph(schema)
    builder.add_node("ping", player("ping", "pong"), input_schema=schema)
    builder.add_node("pong", player("pong", "ping"), input_schema=schema)
    builder.add_edge(START, "ping")
    graph = builder.compile(checkpointer=saver)
    config = {"configurable": {"thread_id": "rally"}, "recursion_limit": turns + 10}
    graph.invoke({"messages": [HumanMessage("@ping go", id="0")]}, config, durability="sync")
    assert len(graph.get_state(config).values["messages"]) == turns + 1
    wall, cpu = ((last - first) * 1000 / hand_offs for first, last in zip(clocks[1], clocks[-1], strict=True))
    return {"ms": wall, "cpu_ms": cpu}


def main(state: str, hand_offs: str, path: str, replies: str) -> None:
    schema = {"default": MessagesState, "delta": DeltaState}[state]
    with SqliteSaver.from_conn_string(":memory:") as saver:
        rally(schema, saver, json.loads(replies), WARM_UP)
    with closing(sqlite3.connect(path, check_same_thread=False)) as connection:

        def pragma(text: str) -> Any:
            return connection.execute(f"PRAGMA {text}").fetchone()[0]

        connection.execute("PRAGMA synchronous=FULL")
        figures = rally(schema, SqliteSaver(connection), json.loads(replies), int(hand_offs))
        assert (pragma("synchronous"), pragma("journal_mode")) == (FULL, "wal")
        stored = (pragma("page_count") - pragma("freelist_count")) * pragma("page_size")
    print(json.dumps(figures | {"stored_bytes": stored / (int(hand_offs) + FIRST_TURNS)}))


if __name__ == "__main__":
    main(*sys.argv[1:])

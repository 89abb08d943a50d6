"""Routes for the boards of threads, and for following threads."""

from orchestra.actions.threads import following
from orchestra.api.operations import ApiCall, Operations
from orchestra.queries.threads.board import channel_board, own_board
from orchestra.schemas.board import BoardQuery, BoardView, ReadThreads

route = Operations()


@route("GET", "/board")
async def get_own_board(call: ApiCall, query: BoardQuery) -> BoardView:
    """Lists the threads that the caller follows in all their channels, by stage."""
    return await call.read(own_board, call.caller, query)


@route("POST", "/board/read")
async def mark_own_board_read(call: ApiCall, body: ReadThreads) -> None:
    """Marks all the threads that the caller follows as read."""
    await call.do(following.mark_threads_read, None, body.through)


@route("GET", "/channels/{name}/board")
async def get_channel_board(call: ApiCall, name: str, query: BoardQuery) -> BoardView:
    """Lists the channel's threads by stage."""
    return await call.read_in(name, channel_board, query)


@route("POST", "/channels/{name}/board/read")
async def mark_channel_board_read(call: ApiCall, name: str, body: ReadThreads) -> None:
    """Marks the threads that the caller follows in the channel as read."""
    await call.do(following.mark_threads_read, name, body.through)


@route("PUT", "/channels/{name}/follow")
async def follow_thread(call: ApiCall, name: str) -> None:
    """Follows a thread, so that its later replies count as unread."""
    await call.do(following.follow, name)


@route("DELETE", "/channels/{name}/follow")
async def unfollow_thread(call: ApiCall, name: str) -> None:
    """Stops following a thread, and dismisses its items from the caller's inbox."""
    await call.do(following.unfollow, name)

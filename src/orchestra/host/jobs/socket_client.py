"""Prints a WebSocket's frames, for a monitor. Arguments: the folder that holds `websockets`, and the address.

It runs in the agent's sandbox, so it reaches only what the agent's shell could, and a hostile peer can overload only
this process. The sandbox has nothing else of Orchestra. The last line on stderr says how the connection ended.
"""

import asyncio
import sys

FRAME_BYTES = 4 * 1024 * 1024


async def listen(url: str) -> int:
    from websockets.asyncio.client import connect
    from websockets.exceptions import ConnectionClosed, InvalidStatus

    class connect_directly(connect):
        def process_redirect(self, exc: Exception) -> Exception:
            """Refuses every redirect, because only the given address was approved. `connect` has no option for this."""
            return exc

    try:
        socket = await connect_directly(url, max_size=FRAME_BYTES, compression=None)
    except Exception as error:
        cause = str(error) or type(error).__name__
        if isinstance(error, InvalidStatus) and (places := error.response.headers.get_all("Location")):
            cause = f"it redirects to {places[0]}, and redirects are not followed"
        print(f"The WebSocket could not be opened: {cause}", file=sys.stderr)
        return 1
    try:
        while True:
            frame = await socket.recv()
            print(frame if isinstance(frame, str) else f"[binary frame, {len(frame)} bytes]", flush=True)
    except ConnectionClosed as closing:
        print("The WebSocket closed:", *str(closing).split(), file=sys.stderr)
        return 0


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    sys.exit(asyncio.run(listen(sys.argv[2])))

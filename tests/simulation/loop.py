"""An event loop whose time jumps from one timer to the next, and whose processes can be frozen and killed."""

import asyncio
import contextvars
import heapq
from collections import deque
from itertools import count

_PROCESS = contextvars.ContextVar("process", default=None)


class Process:
    """Owns whatever it starts. A killed one is frozen for good, so none of its `finally` blocks runs."""

    def __init__(self, world, name):
        self.world, self.name, self._loop = world, name, world.loop
        self.sockets = []
        self.is_alive = True
        # What has come due while it is frozen.
        self.backlog = None
        self.thawed_at = -1

    def context(self):
        context = contextvars.Context()
        context.run(_PROCESS.set, self)
        return context

    def start(self, coroutine):
        return self._loop.create_task(coroutine, context=self.context())

    def freeze(self):
        if self.backlog is None:
            self.backlog = []
            self._loop.frozen.append(self)

    def thaw(self):
        if self.is_alive and self.backlog is not None:
            self.thawed_at = self._loop.now
            self._loop.release(self)

    def kill(self):
        self.freeze()
        self.is_alive = False
        for socket in self.sockets:
            socket.close()


def current_process():
    return _PROCESS.get()


class _Call:
    __slots__ = ("args", "callback", "context", "due")

    def __init__(self, callback, args, context, due=0):
        self.callback, self.args, self.due = callback, args, due
        self.context = contextvars.copy_context() if context is None else context

    def cancel(self):
        self.callback = self.args = None

    def when(self):
        return self.due


class _Task(asyncio.Task):
    """Sets of tasks would otherwise be in the order of their addresses."""

    def __init__(self, coroutine, number, **options):
        self._number = number
        super().__init__(coroutine, **options)

    def __hash__(self):
        return self._number


class Loop(asyncio.AbstractEventLoop):
    def __init__(self):
        self.now = 0.0
        self.frozen = []
        # The first ends the run.
        self.failure = None
        self._ready, self._timers, self._numbers = deque(), [], count()
        self._tasks = []

    def run(self, coroutine):
        """Raises what ended the run early. Nothing of the run is left afterwards."""
        asyncio._set_running_loop(self)
        try:
            main = self.create_task(coroutine, context=contextvars.Context())
            while not (main.done() or self.failure):
                self._step()
            if self.failure:
                raise self.failure
            return main.result()
        finally:
            self._unwind()
            asyncio._set_running_loop(None)

    def fail(self, failure):
        self.failure = self.failure or failure

    def release(self, process):
        self.frozen.remove(process)
        self._ready.extend(process.backlog)
        process.backlog = None

    def _step(self):
        if self._ready:
            call = self._ready.popleft()
        else:
            self.now, _, call = heapq.heappop(self._timers)
        if call.callback is None:
            return
        if (process := call.context.get(_PROCESS)) and process.backlog is not None:
            process.backlog.append(call)
            return
        try:
            call.context.run(call.callback, *call.args)
        except Exception as error:
            self.fail(error)

    def _unwind(self):
        """Left to the collector, coroutines would run their `finally` blocks in the middle of another history."""
        self.fail(asyncio.CancelledError())
        while self.frozen:
            self.release(self.frozen[0])
        while unfinished := [task for task in self._tasks if not task.done()]:
            for task in unfinished:
                task.cancel()
            while self._ready:
                self._step()

    def time(self):
        return self.now

    def call_soon(self, callback, *args, context=None):
        self._ready.append(call := _Call(callback, args, context))
        return call

    call_soon_threadsafe = call_soon

    def call_at(self, when, callback, *args, context=None):
        call = _Call(callback, args, context, max(when, self.now))
        heapq.heappush(self._timers, (call.due, next(self._numbers), call))
        return call

    def call_later(self, delay, callback, *args, context=None):
        return self.call_at(self.now + delay, callback, *args, context=context)

    def create_future(self):
        return asyncio.Future(loop=self)

    def create_task(self, coro, *, name=None, context=None):
        self._tasks.append(task := _Task(coro, next(self._numbers), loop=self, name=name, context=context))
        return task

    def run_in_executor(self, executor, func, *args):
        done = self.create_future()
        try:
            done.set_result(func(*args))
        except Exception as error:
            done.set_exception(error)
        return done

    def call_exception_handler(self, context):
        self.fail(context.get("exception") or RuntimeError(context["message"]))

    def get_debug(self):
        return False

    def is_closed(self):
        return False

    def is_running(self):
        return True

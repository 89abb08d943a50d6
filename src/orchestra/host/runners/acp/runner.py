"""The runner that takes an agent's turns through a coding agent's process."""

import asyncio
import hashlib
import json
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext

from acp import schema

from orchestra.host.concurrency import to_the_end
from orchestra.host.generation_resources import GenerationResources
from orchestra.host.proxy.approval_waits import try_again
from orchestra.host.proxy.program_connections import NetworkUse
from orchestra.host.runners.acp import failures, homes, prompts, usage
from orchestra.host.runners.acp.dialects import DIALECTS
from orchestra.host.runners.acp.exchange import Exchange
from orchestra.host.runners.acp.failures import AgentError
from orchestra.host.runners.acp.handshake import Handshake
from orchestra.host.runners.acp.images import SessionImages
from orchestra.host.runners.acp.model_access import is_background, model_rules
from orchestra.host.runners.acp.presets import acp_command
from orchestra.host.runners.acp.program import PROMPT, AgentLost, AgentOverLimit, AgentProgram
from orchestra.host.runners.acp.reply_text import TooLong
from orchestra.host.runners.acp.sessions import Session, SessionFile
from orchestra.host.runners.acp.setup import Setup
from orchestra.host.runners.acp.steering import steering
from orchestra.host.runners.acp.transport import LINE_BYTES
from orchestra.host.runners.interface import RunnerReply, RunnerUnavailable, TurnContext, TurnFailed
from orchestra.host.sandbox.environment import configured
from orchestra.host.sandbox.launch import CannotStart, NoSuchProgram
from orchestra.protocol.history import Response
from orchestra.protocol.runners import AcpRunner
from orchestra.protocol.turns import StartGeneration, Usage

# Without this limit, an agent that keeps asking for new things that a rule denies would never end its turn.
PROMPTS_PER_TURN = 10
# The exit codes of a shell, `env` and bubblewrap when the program or its interpreter is missing.
_NOT_RUNNABLE = (126, 127)
_NEW_SESSION = "could not keep its session, and has started a new one from its recent turns in this channel."
_CUT_SHORT = {
    "max_tokens": "reached its limit of tokens before it finished",
    "max_turn_requests": "reached its limit of requests before it finished",
    "refusal": "refused to go on",
    "cancelled": "gave up its turn",
}


class CodingAgent:
    """Takes turns by prompting a coding agent over ACP.

    The process is kept from turn to turn, but not after a turn that failed or was stopped, because its state is then
    unknown. Each start of the process happens inside `starting`, which may delay it.
    """

    def __init__(
        self,
        order: StartGeneration,
        settings: AcpRunner,
        resources: GenerationResources,
        starting: Callable[[], AbstractAsyncContextManager[None]],
    ) -> None:
        self.can_load_session = False
        self._order = order
        self._settings = settings
        self._resources = resources
        self._starting = starting
        self._dialect = DIALECTS[settings.preset]
        self._folder = homes.channel_folder(resources.data, order.agent, order.channel)
        self._file = SessionFile(self._folder, order.fallback)
        key = [order.session_key or order.preamble, settings.preset or settings.command]
        self._key = hashlib.sha256(json.dumps(key).encode()).hexdigest()
        self._program: AgentProgram | None = None
        # The session that is open in the process.
        self._session: Session | None = None
        self._can_close = self._can_steer = False
        self._images = SessionImages(resources.attachments.of_tools)
        self._told_unavailable = ""
        self._preamble = order.preamble
        self._use = NetworkUse()

    @property
    def has_process(self) -> bool:
        return self._program is not None

    async def take(self, turn: TurnContext) -> RunnerReply:
        await self._images.begin(turn)
        try:
            return await self._take(turn)
        except TurnFailed as failure:
            if not self._images.are_blamed(failure, turn):
                raise
            # The session holds the images now, and would fail every later turn too.
            self._file.forget()
            await self._images.withhold(failure, turn)
        return await self._take(turn)

    async def _take(self, turn: TurnContext) -> RunnerReply:
        try:
            # Some programs list their tools only when they start.
            has_old_tools = self.can_load_session and self._resources.listed not in (None, self._resources.tools)
            if self._program is None or not self._program.is_sound or has_old_tools:
                await to_the_end(self._end())
                self._resources.listed = None
                async with self._starting():
                    await self._start(turn)
            return await self._converse(turn)
        except BaseException as error:
            # A fallback may finish the turn, so the session must not count it as one whose end it knows.
            heard = None if isinstance(error, RunnerUnavailable) else turn
            await to_the_end(self._end(heard, gently=not isinstance(error, AgentLost)))
            if isinstance(error, AgentError):
                raise failures.failure_of(error, self._order, self._settings) from None
            if isinstance(error, AgentOverLimit):
                raise TurnFailed(str(error)) from None
            raise

    async def end_process(self) -> None:
        """Ends the process between turns. The next turn starts another, which loads the session."""
        await to_the_end(self._end())

    async def _start(self, turn: TurnContext) -> None:
        order, settings, resources = self._order, self._settings, self._resources
        home, command = homes.home_of(resources.data, order.agent), acp_command(settings)
        if not order.fallback:
            homes.remember_program(resources.data, order.agent, settings)
        try:
            setup = Setup(resources, home, self._folder, configured(settings), order.preamble)
            self._dialect.prepare(setup)
            models = model_rules(resources.data, order.agent, settings.preset, configured(settings), command)
        except OSError as error:
            raise TurnFailed(f"its host cannot write to its data folder: {error.strerror}") from None
        self._use = use = NetworkUse(models=models, is_background=self._is_background)
        try:
            process = await resources.spawn(
                command, home=home, env=setup.env, binds=setup.binds, line_bytes=LINE_BYTES, use=use
            )
        except NoSuchProgram as error:
            raise RunnerUnavailable(failures.not_installed(settings, str(error)), "outage") from None
        except CannotStart as error:
            raise TurnFailed(str(error)) from None
        self._program = program = AgentProgram(failures.name_of(settings), process, resources.masker.whole)
        opening = Handshake(program, self._dialect, setup, settings.silence_s)
        try:
            await opening.initialize()
        except AgentLost as error:
            if program.exit_code in _NOT_RUNNABLE:
                raise RunnerUnavailable(failures.not_installed(settings, str(error)), "outage") from None
            raise
        self._can_close, self._can_steer = opening.can_close, opening.can_steer
        self.can_load_session = opening.can_load
        self._images.are_accepted = opening.sees_images
        self._session = await self._open_session(opening, setup, turn)
        await opening.set_mode(self._session.id)

    def _is_background(self, host: str) -> bool:
        exchange = self._program.listener if self._program else None
        is_using_a_tool = isinstance(exchange, Exchange) and exchange.is_using_a_tool
        return is_background(self._settings.preset, host, is_using_a_tool=is_using_a_tool)

    async def _open_session(self, opening: Handshake, setup: Setup, turn: TurnContext) -> Session:
        old = self._file.read()
        # A session that is ahead of the history belongs to a database that has since been restored or replaced.
        if old is not None and old.key == self._key and old.heard < prompts.newest_id(turn.wake):
            try:
                if await opening.load(old.id):
                    # Read it last, since a process that was ended a moment ago may still be saving it.
                    cost_usd = await asyncio.to_thread(self._dialect.cost_on_load, setup, old)
                    return old.model_copy(update={"cost_usd": cost_usd})
            except AgentLost:
                # The session itself may be what crashes the program, and a turn has few attempts.
                if turn.wake.attempt > 1:
                    self._file.forget()
                raise
        preamble = self._order.preamble if opening.gives_preamble else ""
        session = Session(id=await opening.new(), key=self._key, preamble=preamble)
        self._file.write(session)
        # Losing a session that never got a prompt needs no note: the channel was told of the loss before it.
        if prompts.has_answered_before(turn.wake) and (old.heard if old else not self._order.fallback):
            await turn.note(_NEW_SESSION)
        return session

    async def _converse(self, turn: TurnContext) -> RunnerReply:
        assert self._program is not None and self._session is not None
        unavailable = "" if self._resources.unavailable == self._told_unavailable else self._resources.unavailable
        self._preamble = "\n\n".join([self._order.preamble, *self._resources.instructions])
        notes = "\n".join(filter(None, [unavailable, self._resources.take_news()]))
        prompt = prompts.opening(self._session, self._preamble, turn.wake, notes)
        self._program.listener = exchange = Exchange(turn, self._session.id, self._dialect, self._resources)
        steered = steering(turn, self._program, self._session.id, exchange, self._dialect)
        try:
            async with steered if self._can_steer else nullcontext():
                reason = await exchange.during(self._prompt(prompt, turn, exchange))
        except AgentError as error:
            raise failures.failure_of(error, self._order, self._settings, self._charge(exchange)) from None
        except TooLong as error:
            raise TurnFailed(str(error), self._charge(exchange)) from None
        finally:
            self._program.listener = None
        self._told_unavailable = self._resources.unavailable
        name, used = failures.name_of(self._settings), self._charge(exchange)
        if exchange.declines and not exchange.stretch.text.strip():
            raise TurnFailed(f"{name} went on asking for what was declined, {PROMPTS_PER_TURN} times", used)
        if reason != "end_turn":
            raise TurnFailed(f"{name} {_CUT_SHORT[reason]}", used)
        return RunnerReply(Response(text=exchange.stretch.text), used, exchange.stretch.earlier)

    async def _prompt(self, text: str, turn: TurnContext, exchange: Exchange) -> str:
        """Prompts the agent, and returns its final stop reason.

        It prompts again if a declined request left the agent without a reply or came with a human's comment, or if
        the host has news about its commands.
        """
        assert self._program is not None and self._session is not None
        attachments = self._resources.attachments
        files = await prompts.attached(attachments, self._session, turn.wake, sees_images=self._images.are_shown)
        for _ in range(PROMPTS_PER_TURN):
            exchange.declines.clear()
            block = schema.TextContentBlock(type="text", text=text)
            request = schema.PromptRequest(session_id=self._session.id, prompt=[block, *files])
            files = []
            reported = len(exchange.tokens)
            answer = await self._program.request(
                PROMPT, request, usage.PromptResponse, self._settings.silence_s, lambda: turn.waiting
            )
            # A program that reports each model call may also send their sum, which must not count again.
            if len(exchange.tokens) == reported:
                exchange.tokens.append(answer.usage)
            if exchange.error:
                raise AgentError(exchange.error)
            self._heard(turn)
            has_replied = answer.stop_reason == "end_turn" and bool(exchange.stretch.text.strip())
            again = await self._news() if answer.stop_reason == "end_turn" else []
            again += ["Go on with that in mind, and then give your whole reply."] if again else []
            if any(decision.has_comment or not has_replied for decision in exchange.declines.values()):
                declines = [(action, each.text) for action, each in exchange.declines.items()]
                again.append(prompts.after_declines(declines))
            if not again:
                break
            text = "\n\n".join(again)
            exchange.stretch.pause()
        return answer.stop_reason

    async def _news(self) -> list[str]:
        """Waits for any card that a connection raised. Returns the limits, rules and late approvals not yet told."""
        assert self._program is not None
        missed = await self._use.waits.missed()
        return [*self._program.take_notices(), *([try_again(missed)] if missed else [])]

    def _charge(self, exchange: Exchange) -> Usage:
        assert self._session is not None
        used = usage.of_turn(exchange.tokens, self._session.cost_usd, exchange.cost_usd)
        if exchange.cost_usd is not None:
            self._update(cost_usd=exchange.cost_usd)
        return used

    def _heard(self, turn: TurnContext) -> None:
        self._update(heard=prompts.newest_id(turn.wake), turn=turn.wake.turn, preamble=self._preamble)

    def _update(self, **fields: object) -> None:
        assert self._session is not None
        self._session = self._session.model_copy(update=fields)
        self._file.write(self._session)

    async def _end(self, turn: TurnContext | None = None, *, gently: bool = True) -> None:
        if (program := self._program) is None:
            return
        try:
            if gently and self._session is not None and program.is_sound:
                prompted = await program.interrupt(self._session.id, close=self._can_close)
                if prompted and turn is not None:
                    self._heard(turn)
        finally:
            self._program = self._session = None
            self._told_unavailable = ""
            await program.end()

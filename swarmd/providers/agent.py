"""Driving an agent program in the sandbox, behind a relay. `claude` and `codex` supply the particulars."""

import fcntl
import os
import re
import signal
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import anyio

from swarmd.config import FilePath, Secret
from swarmd.errors import ConfigError, SwarmdError
from swarmd.providers.base import Ending, Outcome, Provider, Request, Workspace, run_in_workspace
from swarmd.providers.decoding import Decoder, dig, parsed, words
from swarmd.providers.listener import listening
from swarmd.providers.model import Meter, ModelSettings, address
from swarmd.providers.relay import Relay, refuse_all
from swarmd.runtime.process import Command, Limits, Result, Stop, run
from swarmd.runtime.programs import require_program
from swarmd.runtime.sandbox import Access, Sandbox
from swarmd.runtime.secrets import remember
from swarmd.store.budget import Metering, Usage

RETRIES = 2  # of one request, by the program itself
RENEWAL_SECONDS = 60


class AgentSettings(ModelSettings):
    program: str | None = None
    login_dir: FilePath | None = None
    efforts: list[str] = ["medium", "high", "xhigh"]


@dataclass(frozen=True)
class Launch:
    arguments: list[str]
    env: dict[str, str]


class Agent[A: AgentSettings](Provider[A]):
    new_decoder: ClassVar[type[Decoder]]
    route: ClassVar[str]
    variables: ClassVar[str]  # the prefix of the usual _API_KEY and _BASE_URL
    key_url: ClassVar[str]
    login_url: ClassVar[str]
    login_file: ClassVar[str]
    login_token: ClassVar[tuple[str, ...]]  # where that file holds the access token

    def __init__(self, name: str, settings: A, token: Secret | None = None) -> None:
        super().__init__(name, settings)
        if len([given for given in (settings.api_key, token, settings.login_dir) if given]) > 1:
            raise ConfigError(f"providers.{name}: give only one of api_key, token and login_dir")
        self.subscribed = bool(token or settings.login_dir)
        self.secret = token or settings.api_key or Secret(env=f"{self.variables}_API_KEY")
        usual = self.login_url if self.subscribed else os.environ.get(f"{self.variables}_BASE_URL")
        key = "base_url"
        try:
            self.base_url = settings.base_url or address(usual or self.key_url)
            key = "program"
            locate(settings)
            key = "login_dir" if settings.login_dir else "token" if token else "api_key"
            self._key_headers()
        except (ConfigError, ValueError) as error:
            raise ConfigError(f"providers.{name}.{key}: {error}") from None

    @property
    def metering(self) -> Metering:
        return Metering.RUNS if self.subscribed else Metering.USD if self.settings.prices else Metering.TOKENS

    @property
    def runs_own_lean(self) -> bool:
        return True

    @abstractmethod
    def launch(self, request: Request, url: str, token: str | None) -> Launch:
        """With `workspace.private` as its home. Without a token, it is to use the login that is there."""

    @abstractmethod
    def headers(self, key: str, login: Any) -> dict[str, str]: ...

    async def examine(self, sandbox: Sandbox | None) -> str:
        if not sandbox:
            return await super().examine(sandbox)
        program, needs = locate(self.settings)
        result = await run(sandbox.wrap(Command([*program, "--version"]), Access(needs)), Limits(300))
        if not result.ok:
            raise ConfigError(f"{program[-1]} does not start in the sandbox: {result.complaint}")
        return f"{result.stdout.decode(errors='replace').strip()} starts in the sandbox; its key was not tried"

    async def run(self, request: Request) -> Outcome:
        renewed = False

        async def credentials(rejected: dict[str, str] | None) -> dict[str, str]:
            nonlocal renewed
            if not (folder := self.settings.login_dir):
                return self._key_headers()
            with (folder / "swarmd.lock").open("a") as lock:  # a refresh token works only once
                await anyio.to_thread.run_sync(fcntl.flock, lock, fcntl.LOCK_EX)
                if self._key_headers() == rejected and not renewed:
                    renewed = True
                    await self._renew(request, folder)
                return self._key_headers()

        meter = Meter(request.allowance, None if self.subscribed else self.settings.prices)
        relay = Relay(self.base_url, self.route, credentials, meter, request.clock)
        decoder = self.new_decoder()
        async with relay.serving(patience=min(self.settings.silence_seconds, request.seconds) / 2):
            try:
                result = await self._start(
                    request,
                    self.launch(request, relay.url, relay.token),
                    lambda line: decoder.feed(line, request.clock.now()),
                )
            except SwarmdError as error:
                return Outcome(Ending.TRANSPORT, str(error), usage=Usage())
        outcome = judge(decoder, relay, result)
        model, effort = self.settings.choose(request)
        usage = self._usage(meter, decoder.outcome.usage)
        return replace(outcome, usage=usage, model=meter.model or model, effort=effort)

    def _usage(self, meter: Meter, reported: Usage | None) -> Usage | None:
        in_dollars = self.metering is Metering.USD
        if in_dollars and meter.exact and not meter.priced and reported and reported.usd and reported.tokens:
            # The program's own price, also for whatever its tool commands asked of the relay.
            return Usage(reported.usd * max(1, meter.used.tokens / reported.tokens), meter.used.tokens)
        return meter.usage(in_dollars)

    def _key_headers(self) -> dict[str, str]:
        if not self.settings.login_dir:
            return self.headers(self.secret.read_word(), None)
        file = self.settings.login_dir / self.login_file
        try:
            login = parsed(file.read_bytes())
        except OSError as error:
            raise ConfigError(f"cannot read {file}: {error.strerror}; log in there first") from None
        if not os.access(file.parent, os.W_OK):
            raise ConfigError(f"cannot write to {file.parent}, so a refreshed login would be lost")
        if not re.fullmatch(r"[!-~]+", token := words(dig(login, *self.login_token))):
            raise ConfigError(f"{file} holds no subscription login; log in there again")
        for name, value in dig(login, self.login_token[0]).items():
            if name.lower().endswith("token"):
                remember(words(value), f"{name} in {file}")
        return self.headers(token, login)

    async def _renew(self, request: Request, folder: Path) -> None:
        """The program refreshes its own login when it is refused. No model or workspace takes part."""
        request.transcript("swarmd: renewing the login")
        renewal = replace(
            request,
            prompt=".",
            workspace=Workspace(folder, folder, folder),
            sandbox=replace(request.sandbox, hidden=[p for p in request.sandbox.hidden if p != folder.resolve()]),
            seconds=RENEWAL_SECONDS,
            transcript=lambda _line: None,
        )
        with anyio.CancelScope(shield=True):  # stopping halfway would lose the new refresh token
            async with listening(refuse_all) as url:
                await self._start(renewal, self.launch(renewal, url, None), lambda _line: False)

    async def _start(self, request: Request, launch: Launch, on_line: Callable[[bytes], bool]) -> Result:
        program, needs = locate(self.settings)  # an update may have moved it
        direct = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy") or os.environ.get("NO_PROXY")]))
        return await run_in_workspace(
            request,
            self.settings,
            [*program, *launch.arguments],
            env={"TZ": "UTC", "no_proxy": direct, "NO_PROXY": direct, **launch.env},
            access=Access(readable=needs, network=True),
            on_line=on_line,
        )


def judge(decoder: Decoder, relay: Relay, result: Result) -> Outcome:
    """The relay has the last word on the service, since a tool command can write to the program's stdout."""
    outcome = decoder.outcome
    if outcome.ending in (Ending.DONE, Ending.EXHAUSTED):
        return outcome
    if trouble := relay.trouble:
        return replace(trouble, resets_at=trouble.resets_at or outcome.resets_at)
    if outcome.ending in (Ending.USAGE_LIMIT, Ending.AUTH) and relay.answered:
        return Outcome(Ending.FAILED, outcome.detail)
    if decoder.finished or outcome.ending.is_outage:
        return outcome
    stopped = result.killed_by_host or result.code in (-signal.SIGTERM, 128 + signal.SIGTERM)
    why = replace(result, stdout=b"").complaint if result.stop is Stop.EXITED else result.stop
    if not relay.answered:
        return Outcome(Ending.TRANSPORT, f"the agent had no reply from its model: {why}")
    return Outcome(Ending.TRANSPORT if stopped else Ending.FAILED, f"{outcome.detail}: {why}")


def locate(settings: AgentSettings) -> tuple[list[Path], list[Path]]:
    """The command that starts a program, and what the sandbox must show for it."""
    name = settings.program or settings.kind
    if "/" in name:
        name = str(settings.folder / Path(name).expanduser())
    file = require_program(name, "install it, or give its path as `program`").resolve()
    packages = [folder for folder in file.parents if folder.name == "node_modules"]
    bundles = [folder for folder in file.parents[:2] if (folder / "codex-package.json").exists()]
    needs = packages[-1:] or bundles or [file]
    with file.open("rb") as content:
        if not re.match(rb"#!.*\bnode\b", content.readline(200)):
            return [file], needs
    node = require_program("node", f"{file} needs it").resolve()
    return [node, file], [*needs, node, node.parent.parent / "lib"]

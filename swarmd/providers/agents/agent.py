"""Drives an agent program in the sandbox, behind a relay. `claude` and `codex` supply the particulars."""

import contextlib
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
from swarmd.providers.agents.decoding import Decoder
from swarmd.providers.agents.listener import CallHandler, speaking_http
from swarmd.providers.agents.network import LOOPBACK_NAMES, Destination, Network, hosts_network, private_network
from swarmd.providers.agents.relay import ModelPath, Relay, refuse_all
from swarmd.providers.base import Ending, Outcome, Request, Workspace
from swarmd.providers.loose_json import dig, parsed, words
from swarmd.providers.model import ModelProvider, ModelSettings, address
from swarmd.providers.sandboxed import run_in_workspace
from swarmd.providers.service.client import Credentials, ModelService
from swarmd.providers.service.pricing import Tariff
from swarmd.runtime.process import Command, Limits, Result, Stop, run
from swarmd.runtime.programs import require_program
from swarmd.runtime.sandbox import NAME_AND_TRUST_FILES, Access, Sandbox
from swarmd.runtime.secrets import remember
from swarmd.store.budget import Usage

RETRIES = 2  # of one request, by the program itself
RENEWAL_SECONDS = 60


class AgentSettings(ModelSettings):
    program: str | None = None
    login_dir: FilePath | None = None
    efforts: list[str] = ["medium", "high", "xhigh"]
    network: list[Destination] = []


@dataclass(frozen=True)
class Launch:
    arguments: list[str]
    env: dict[str, str]


@dataclass(frozen=True)
class InstalledProgram:
    command: list[Path]
    needs: list[Path]  # what the sandbox must show for it


class Agent[A: AgentSettings](ModelProvider[A]):
    new_decoder: ClassVar[type[Decoder]]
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
            self.installation()
            key = "login_dir" if settings.login_dir else "token" if token else "api_key"
            self._key_headers()
        except (ConfigError, ValueError) as error:
            raise ConfigError(f"providers.{name}.{key}: {error}") from None
        self.tariff = None if self.subscribed or settings.free else Tariff(self.base_url, settings.prices)

    @property
    def runs_own_lean(self) -> bool:
        return True

    @property
    @abstractmethod
    def route(self) -> ModelPath: ...

    @abstractmethod
    def launch(self, request: Request, url: str, token: str | None) -> Launch:
        """How to start it, with `workspace.private` as its home. Without a token, it is to use the login there."""

    @abstractmethod
    def headers(self, key: str, login: Any) -> dict[str, str]: ...

    def companions(self, binary: Path) -> list[Path]:
        """The other files that a binary needs, where it is not part of a package."""
        return []

    def installation(self) -> InstalledProgram:
        """Finds the program. This is done for each run, since an update may have moved it."""
        name = self.settings.program or self.settings.kind
        if "/" in name:
            name = str(self.settings.folder / Path(name).expanduser())
        file = require_program(name, "install it, or give its path as `program`").resolve()
        packages = [folder for folder in file.parents if folder.name == "node_modules"]
        bundles = [folder for folder in file.parents[:2] if (folder / "codex-package.json").exists()]
        needs = packages[-1:] or bundles or [file, *self.companions(file)]
        with file.open("rb") as content:
            if not re.match(rb"#!.*\bnode\b", content.readline(200)):
                return InstalledProgram([file], needs)
        node = require_program("node", f"{file} needs it").resolve()
        return InstalledProgram([node, file], [*needs, node, node.parent.parent / "lib"])

    def login(self) -> Any:
        """What the file in `login_dir` holds, if there is such a folder."""
        if not self.settings.login_dir:
            return None
        file = self.settings.login_dir / self.login_file
        try:
            return parsed(file.read_bytes())
        except OSError as error:
            raise ConfigError(f"cannot read {file}: {error.strerror}; log in there first") from None

    async def examine(self, sandbox: Sandbox | None) -> str:
        if not sandbox:
            return f"{await super().examine(sandbox)}; {self.describe_charges()}"
        installed = self.installation()
        async with self._network(sandbox, refuse_all) as network:
            argv = [*network.launcher, *installed.command, "--version"]
            command = Command(argv, descriptors=network.descriptors)
            result = await run(sandbox.wrap(command, Access([*installed.needs, *network.readable])), Limits(300))
        if not result.ok:
            raise ConfigError(f"{installed.command[-1]} does not start in the sandbox: {result.complaint}")
        version = result.stdout.decode(errors="replace").strip()
        return f"{version} starts in the sandbox; its key was not tried; {self.describe_charges()}"

    async def run(self, request: Request) -> Outcome:
        decoder = self.new_decoder()
        patience = min(self.settings.silence_seconds, request.seconds) / 2
        try:
            async with self.connect(request, self._credentials(request), patience) as service:
                relay = Relay(service, self.route)
                async with self._network(request.sandbox, relay.serve) as network:
                    launch = self.launch(request, network.relay_url, relay.token)
                    result = await self._start(
                        request, launch, network, lambda line: decoder.feed(line, request.clock.now())
                    )
        except SwarmdError as error:
            return Outcome(Ending.TRANSPORT, str(error), usage=Usage())
        return self.completed(judge(decoder, service, result), request, service)

    def _network(self, sandbox: Sandbox, serve: CallHandler) -> contextlib.AbstractAsyncContextManager[Network]:
        relay = speaking_http(serve)
        return private_network(relay, self.settings.network) if sandbox.program else hosts_network(relay)

    def _credentials(self, request: Request) -> Credentials:
        """Reads the key or the login for each request, and has a rejected login renewed, once in a run."""
        is_renewed = False

        async def credentials(rejected: dict[str, str] | None) -> dict[str, str]:
            nonlocal is_renewed
            if not (folder := self.settings.login_dir):
                return self._key_headers()
            with (folder / "swarmd.lock").open("a") as lock:  # a refresh token works only once
                await anyio.to_thread.run_sync(fcntl.flock, lock, fcntl.LOCK_EX)
                if self._key_headers() == rejected and not is_renewed:
                    is_renewed = True
                    await self._renew(request, folder)
                return self._key_headers()

        return credentials

    def _key_headers(self) -> dict[str, str]:
        if not self.settings.login_dir:
            return self.headers(self.secret.read_word(), None)
        file, login = self.settings.login_dir / self.login_file, self.login()
        if not os.access(file.parent, os.W_OK):
            raise ConfigError(f"cannot write to {file.parent}, so a refreshed login would be lost")
        if not re.fullmatch(r"[!-~]+", token := words(dig(login, *self.login_token))):
            raise ConfigError(f"{file} holds no subscription login; log in there again")
        for name, value in dig(login, self.login_token[0]).items():
            if name.lower().endswith("token"):
                remember(words(value), f"{name} in {file}")
        return self.headers(token, login)

    async def _renew(self, request: Request, folder: Path) -> None:
        """Has the program refresh its own login, which it does when it is refused. No model or workspace takes part."""
        request.transcript("swarmd: renewing the login")
        renewal = Request(
            request.task,
            request.subject,
            Workspace(folder, folder, folder),
            prompt=".",
            seconds=RENEWAL_SECONDS,
            sandbox=replace(request.sandbox, hidden=[p for p in request.sandbox.hidden if p != folder.resolve()]),
            clock=request.clock,
            allowance=Usage(),
            transcript=lambda _line: None,
        )
        # Stopping halfway would lose the new refresh token.
        with anyio.CancelScope(shield=True), request.pulse.kept_up():
            async with hosts_network(speaking_http(refuse_all)) as network:
                await self._start(renewal, self.launch(renewal, network.relay_url, None), network, lambda _line: False)

    async def _start(
        self, request: Request, launch: Launch, network: Network, on_line: Callable[[bytes], bool]
    ) -> Result:
        installed = self.installation()
        excepted = (os.environ.get("no_proxy") or os.environ.get("NO_PROXY")) if network.is_the_hosts else None
        direct = ",".join(filter(None, [*LOOPBACK_NAMES, excepted]))
        for_listed_hosts = map(Path, NAME_AND_TRUST_FILES) if self.settings.network else ()
        return await run_in_workspace(
            request,
            self.settings,
            [*network.launcher, *installed.command, *launch.arguments],
            env={"TZ": "UTC", "no_proxy": direct, "NO_PROXY": direct, **network.env, **launch.env},
            access=Access([*installed.needs, *network.readable, *for_listed_hosts], network=network.is_the_hosts),
            descriptors=network.descriptors,
            on_line=on_line,
        )


def judge(decoder: Decoder, service: ModelService, result: Result) -> Outcome:
    """Says how a run ended. The relay has the last word on the service, since a tool command can write to stdout."""
    outcome = decoder.outcome
    if outcome.ending is Ending.DONE:
        return outcome
    if trouble := service.trouble:
        return replace(trouble, resets_at=trouble.resets_at or outcome.resets_at)
    was_stopped = result.killed_by_host or result.code in (-signal.SIGTERM, 128 + signal.SIGTERM)
    why = replace(result, stdout=b"").complaint if result.stop is Stop.EXITED else result.stop
    if not service.has_answered:
        has_said_why = decoder.finished or outcome.ending.is_outage
        return outcome if has_said_why else Outcome(Ending.TRANSPORT, f"the agent had no reply from its model: {why}")
    if decoder.finished:
        return Outcome(Ending.FAILED, outcome.detail) if outcome.ending.is_outage else outcome
    return Outcome(Ending.TRANSPORT if was_stopped else Ending.FAILED, f"{outcome.detail}: {why}")

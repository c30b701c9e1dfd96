"""The tools that a bare model is offered: a shell for work on a checkout, and Lean's help for work on a goal."""

from dataclasses import dataclass, replace

from swarmd.providers.base import LeanTool, Request, SandboxedSettings, Task
from swarmd.providers.chat.history import ToolCall, ToolSpec
from swarmd.providers.loose_json import dig, words
from swarmd.providers.sandboxed import run_in_workspace
from swarmd.runtime.sandbox import Access
from swarmd.runtime.secrets import redact

MAX_RESULT = 16_000
SHELL = ToolSpec(
    "shell", "Run a bash command in the checkout, to read, edit or test it. There is no network.", "command"
)
LEAN_TOOLS = [
    ToolSpec("check", "Judge an answer as the verifier will. One that is accepted ends the task.", "source"),
    ToolSpec("goals", "Show the goal at each `sorry` and at each error of this Lean text.", "source"),
    ToolSpec("try", "Search for a proof of each `sorry` in this Lean text, and show those that are found.", "source"),
    ToolSpec("search", "Find declarations by words of their name, or by a pattern such as `_ * _ ≤ _ ^ 2`.", "query"),
]


@dataclass
class Toolbox:
    request: Request
    settings: SandboxedSettings
    lean: LeanTool | None
    accepted: str | None = None  # an answer that has passed `check`

    @property
    def has_shell(self) -> bool:
        return self.request.task in (Task.REVIEW, Task.REPAIR)

    @property
    def specs(self) -> list[ToolSpec]:
        if self.has_shell:
            return [SHELL]
        return [spec for spec in LEAN_TOOLS if self.lean and spec.name in self.lean.commands]

    async def call(self, call: ToolCall) -> str:
        spec = next((each for each in self.specs if each.name == call.name), None)
        text = words(dig(call.arguments, spec.parameter)) if spec else ""
        if not text:
            usage = ", ".join(f'{each.name} takes {{"{each.parameter}": "..."}}' for each in self.specs)
            return f"That is not a call of a tool: {usage or 'there are none'}."
        if self.has_shell:
            return await self._shell(text)
        assert self.lean
        reply = await self.lean.call(call.name, text)
        if reply.is_good and call.name == "check":
            self.accepted = text
        return reply.text

    async def _shell(self, script: str) -> str:
        result = await run_in_workspace(
            replace(self.request, prompt=script, transcript=lambda _line: None),
            self.settings,
            ["bash", "-c", 'exec 2>&1; eval "$(cat)"'],  # on stdin, since an argument's length is limited
            env={},
            access=Access(),
        )
        said = redact((result.stdout + result.stderr).decode(errors="replace"))
        if len(said) > MAX_RESULT:
            said = f"{said[: MAX_RESULT // 2]}\n[cut]\n{said[-MAX_RESULT // 2 :]}"
        return f"{said}\n[{result.stop if result.code is None else f'exit {result.code}'}]"

"""One conversation, in which the model calls tools, answers, and is told what is wrong with its answer."""

from dataclasses import dataclass, field, replace

from swarmd.providers.base import Ending, Outcome, Request
from swarmd.providers.chat.answer_file import AnswerFile
from swarmd.providers.chat.answers import without_thought
from swarmd.providers.chat.endpoint import ModelEndpoint
from swarmd.providers.chat.history import AnyMessage, ModelMessage, ToolResult, UserMessage
from swarmd.providers.chat.tools import MAX_RESULT, Toolbox
from swarmd.providers.service.client import AT_CAP, NoReply

AGAIN = "That was refused. Give the whole corrected answer in one fenced block."


def shown(message: ModelMessage) -> str:
    """The message, for a transcript."""
    calls = (f"calls {call.name}: {call.arguments}" for call in message.calls)
    ending = "[cut off at its limit]" if message.is_cut_off else ""
    return "\n".join(filter(None, ["--- the model", message.reasoning, message.text, *calls, ending]))


@dataclass(kw_only=True)
class Conversation:
    request: Request
    endpoint: ModelEndpoint
    tools: Toolbox
    answers: AnswerFile
    history: list[AnyMessage] = field(default_factory=list)

    async def hold(self, attempts: int, max_turns: int) -> Outcome:
        self.history.append(UserMessage(self.request.prompt))
        for _ in range(max_turns):
            message = await self._next_message()
            self.request.transcript(shown(message))
            if message.calls and not message.is_cut_off:
                await self._run_tools(message)
                if self.tools.accepted:
                    self.answers.save(self.tools.accepted)
                    return Outcome(Ending.DONE)
                continue
            complaint = await self.answers.take(message)
            if complaint is None:
                return Outcome(Ending.DONE)
            attempts -= 1
            if attempts == 0:
                return Outcome(Ending.FAILED, complaint[:1000])
            # Its thought would only fill the context.
            self.history.append(replace(message, text=without_thought(message) or "…", calls=()))
            self._tell(UserMessage(f"{AGAIN}\n\n{complaint[:MAX_RESULT]}"))
        return Outcome(Ending.EXHAUSTED, f"out of turns (max_turns = {max_turns})")

    async def _next_message(self) -> ModelMessage:
        """Asks the model. A conversation that has outgrown the context goes on from its prompt and its last turn."""
        try:
            return await self.endpoint.ask(self.history, self.tools.specs)
        except NoReply as error:
            turns = [index for index, message in enumerate(self.history) if isinstance(message, ModelMessage)]
            if error.outcome.ending is not Ending.EXHAUSTED or error.outcome == AT_CAP or len(turns) < 2:
                raise
        del self.history[1 : turns[-1]]
        return await self.endpoint.ask(self.history, self.tools.specs)

    async def _run_tools(self, message: ModelMessage) -> None:
        self.history.append(message)
        for call in message.calls:
            self._tell(ToolResult(call.id, await self.tools.call(call)))

    def _tell(self, message: UserMessage | ToolResult) -> None:
        self.history.append(message)
        self.request.transcript(f"--- swarmd\n{message.text}")

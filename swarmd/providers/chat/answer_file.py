"""Keeps a bare model's latest answer in the output file, and has it judged."""

import contextlib
from dataclasses import dataclass

import anyio

from swarmd.errors import Outage, WorkError
from swarmd.providers.base import Request
from swarmd.providers.chat.answers import candidates
from swarmd.providers.chat.history import ModelMessage
from swarmd.providers.output import written


@dataclass
class AnswerFile:
    request: Request
    latest: str = ""

    async def take(self, message: ModelMessage) -> str | None:
        """Saves the message's answer, and says what is wrong with it, if anything is.

        Where the model has just written the file itself, that is its answer.
        """
        output = self.request.workspace.output
        by_tool = await anyio.to_thread.run_sync(written, output)
        spoken = await anyio.to_thread.run_sync(candidates, message, output.suffix[1:])
        answers = [by_tool] if by_tool and by_tool != self.latest else [each for each in spoken if each.strip()]
        if not answers:
            return "The reply was cut off at its limit; think less." if message.is_cut_off else "The reply was empty."
        self.save(answers[0])  # before it is judged, which the run's time may not allow for
        if self.request.judge:
            with contextlib.suppress(Outage):  # that is the verifier's trouble, so the answer stands until it is judged
                judgement = await self.request.judge(answers)
                if judgement.accepted is None:
                    return judgement.complaint
                self.save(judgement.accepted)
        return None

    def save(self, answer: str) -> None:
        output = self.request.workspace.output
        try:
            if output.parent.resolve() != output.parent:
                raise WorkError(f"the folder of {output.name} was replaced by a link")
            output.parent.mkdir(parents=True, exist_ok=True)
            output.unlink(missing_ok=True)
        except OSError, RuntimeError:
            raise WorkError(f"something is in the way of {output.name}") from None
        output.write_bytes(answer.encode())
        self.latest = answer

"""Draws independent answers to one prompt until one is accepted. Prover models are trained to be used so."""

import anyio

from swarmd.providers.base import Ending, Outcome, Request
from swarmd.providers.chat.answer_file import AnswerFile
from swarmd.providers.chat.conversation import shown
from swarmd.providers.chat.endpoint import ModelEndpoint
from swarmd.providers.chat.history import UserMessage
from swarmd.providers.service.client import NoReply
from swarmd.runtime.tasks import task_group


async def sample(request: Request, endpoint: ModelEndpoint, answers: AnswerFile, count: int, at_once: int) -> Outcome:
    remaining = iter(range(count))
    judging = anyio.Lock()
    outcome = Outcome(Ending.FAILED)
    failures: list[Outcome] = []

    async def draw() -> None:
        nonlocal outcome
        for _ in remaining:
            try:
                message = await endpoint.ask([UserMessage(request.prompt)])
            except NoReply as error:  # the samples that are under way are paid for, so they go on
                failures.append(error.outcome)
                return
            request.transcript(shown(message))
            async with judging:
                complaint = await answers.take(message)
                if complaint is None:
                    outcome = Outcome(Ending.DONE)
                    group.cancel_scope.cancel()
                    return
                outcome = Outcome(Ending.FAILED, complaint[:1000])

    async with task_group() as group:
        for _ in range(at_once):
            group.start_soon(draw)
    return failures[-1] if failures and outcome.ending is not Ending.DONE else outcome

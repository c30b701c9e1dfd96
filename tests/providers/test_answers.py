import pytest

from swarmd.providers.chat.answers import candidates
from swarmd.providers.chat.dialects import ChatCompletions
from swarmd.providers.chat.history import ModelMessage, ToolCall


def block(text):
    return f"```lean4\n{text}\n```"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (ModelMessage(f"<think>{block('draft')}</think>{block('final')}"), ["final\n"]),
        (ModelMessage(f"{block('draft')}\n</think>\n{block('final')}"), ["final\n"]),
        (ModelMessage(f"Plan:\n{block('have := sorry')}\nProof:\n{block('final')}"), ["final\n", "have := sorry\n"]),
        (ModelMessage(f"{block('final')}\nRecall:\n{block('sorry')}"), ["final\n", "sorry\n"]),
        (ModelMessage(f"{block('helper')}\n{block('main')}"), ["main\n", "helper\n", "helper\n\nmain\n"]),
        (ModelMessage("Here it is:```lean\nomega```"), ["omega\n"]),
        (ModelMessage("Here:\r\n```lean\r\nomega\r\n"), ["omega\n"]),
        (ModelMessage("<answer>by omega</answer><|im_end|>"), ["by omega"]),
        (ModelMessage("  omega\n```"), ["  omega\n"]),
        (ModelMessage("", reasoning=f"So:\n{block('final')}"), ["final\n"]),
        (ModelMessage(f"<|channel|>analysis{block('a')}<|channel|>final<|message|>{block('b')}"), ["b\n"]),
        (ModelMessage(f"<think>{block('draft')}", is_cut_off=True), []),
        (ModelMessage(f"{block('draft')}\nBut wait", is_cut_off=True), []),
        (ModelMessage("", reasoning=block("draft"), is_cut_off=True), []),
        (ModelMessage(f"</think>{block('final')}\nIt works, since\n```lean\nhal", is_cut_off=True), ["final\n"]),
    ],
)
def test_each_plausible_answer_is_found_and_no_unfinished_thought(message, expected):
    assert candidates(message, "lean") == expected


def test_streamed_tool_calls_are_told_apart_by_index_or_by_id():
    def piece(**call):
        return {"choices": [{"delta": {"tool_calls": [call]}}]}

    events = [
        piece(index=0, id="a", function={"name": "check", "arguments": '{"sou'}),
        piece(index=0, function={"name": None, "arguments": 'rce": "x"}'}),
        piece(index=0, id="b", function={"name": "goals", "arguments": {"source": "y"}}, extra_content={"sig": "s"}),
    ]
    message = ChatCompletions().message(events)
    assert message.calls == [ToolCall("a", "check", {"source": "x"}), ToolCall("b", "goals", {"source": "y"})]
    assert message.as_received[0]["tool_calls"][1]["extra_content"] == {"sig": "s"}


def test_content_in_parts_gives_only_its_text():
    content = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "omega"}]
    assert ChatCompletions().message([{"choices": [{"message": {"content": content}}]}]).text == "omega"

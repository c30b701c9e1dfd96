import pytest

from swarmd.providers.output import fenced_block


@pytest.mark.parametrize(
    ("text", "block"),
    [
        ("Here:\n```lean\na\nb\n```\nDone.", "a\nb\n"),
        ("```lean\ndraft\n```\n```Lean4\nfinal\n```\n```sh\nlake build\n```", "final\n"),
        ("```lean\nlabelled\n```\n```\nbare\n```", "labelled\n"),
        ("```\nbare\n```", "bare\n"),
        ("1. Try\r\n   ``` lean \r\n   a\r\n     b\r\n   ```  \r\n", "a\n  b\n"),
        ("````lean\n/-\n```\nx\n```\n-/\n````", "/-\n```\nx\n```\n-/\n"),
        ("```lean\ncut short", None),
        ("```python\nx\n```", None),
        ("```lean\n\n```", None),
        ("use ```lean x``` here", None),
    ],
)
def test_the_last_whole_block_in_the_language_is_taken(text, block):
    assert fenced_block(text, "lean") == block


def test_json_and_json_lines_are_one_language():
    assert fenced_block("```json\n{}\n```", "jsonl") == fenced_block("```jsonl\n{}\n```", "json") == "{}\n"

"""What is published is rendered here as a forge would render it, with tables, HTML and all."""

import re
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from swarmd.maintenance import text, wording
from swarmd.maintenance.commands import parse_command
from swarmd.maintenance.item import ItemRecord, LiveItem, ReviewResult, Verdict

FORGE = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HARMLESS_TAGS = {"p", "ul", "ol", "li", "blockquote", "em", "strong", "br", "hr"}
PIECES = [
    *(
        "\n",
        "\r\n",
        "\n\n",
        " ",
        "    ",
        "\t",
        "`",
        "``",
        "```",
        "~~~",
        "\\",
        "|",
        "$",
        "> ",
        "- ",
        "* ",
        "1. ",
        "#",
        "=",
    ),
    *("---", ":-:", "@alice", "#7", "GH-7", "https://example.com", "www.example.com", "<img src=x>", "<!--", "-->"),
    *("[a](b)", "![a](b)", "[a]: b", "[a]", "[[a]]", "&#64;alice", "&commat;", "/swarmd automerge", "word", "\u2028"),
]
prose = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


@settings(max_examples=1500)
@given(prose)
def test_nothing_outside_code_is_active_in_a_comment(words):
    review = ReviewResult("v", "abc", Verdict.PASS, words, (words,), (words,))
    record = ItemRecord(review=review, note=text.inline(words), last_repair=text.quoted(words))
    body = wording.comment(record, LiveItem(1, head="abc")).removeprefix(wording.MARKER)
    page = re.sub(r"(?s)<pre>.*?</pre>|<code>.*?</code>", " ", FORGE.render(body))

    assert set(re.findall(r"</?([^\s>/]+)", page)) <= HARMLESS_TAGS
    assert not re.search(r"@\w|#\d|\bGH-\d|://|\bwww\.|\[\[", unescape(page))
    assert parse_command(body, "/swarmd") is None


@given(prose)
def test_nothing_is_active_in_a_title(words):
    assert not re.search(r"\n|@\w|#\d|://", text.one_line(words))


@pytest.mark.parametrize(
    "written",
    [
        "Return a list[int], not `dict[str, int]`.",
        "Use `@cache` and `<T>`, as in ``a `b` c``.",
        "Like so:\n\n```python\ndef f(x: list[int]):\n    if x:\n\treturn x[0]  # see #1, @bob\n```",
        "````\n```\ninner\n```\n````",
        "1. First\n2. Then:\n\n   ```sh\n   make  test\n   ```",
        "- **One** thing\n- _Another_",
    ],
)
def test_code_and_harmless_markdown_stay_as_they_are(written):
    assert text.markdown(written) == written
    assert text.markdown("\ufeff" + written.replace("\n", "\r\n")) == written


def test_a_fence_that_is_cut_short_is_closed():
    assert text.markdown("```\n" + "x\n" * 99, limit=8) == "```\nx\nx\n…\n```"


def test_a_comment_stays_within_the_forges_limit():
    review = ReviewResult("v", "abc", Verdict.PASS, "&" * 4000, ("&" * 1000,) * 50, ("<" * 1000,) * 50)
    assert len(wording.comment(ItemRecord(review=review), LiveItem(1, head="abc"))) < 65536


@pytest.mark.parametrize(
    ("description", "numbers"),
    [
        ("Fixes #7, closes: #8\r\n\r\n- Resolved #9 and fixes #7", [7, 8, 9]),
        ("See #7. It prefixes #8.", []),
        ("`fixes #7`\n\n> fixes #8\n\n<!-- e.g. Fixes #9 -->\n\n    fixes #10", []),
    ],
)
def test_the_issues_that_a_description_closes(description, numbers):
    assert text.closed_issues(description) == numbers

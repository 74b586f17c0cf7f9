"""What must hold for any input of each parser. A check gets a text made of pieces, and a random source."""

import asyncio
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple

from bots.chat.citations import Citation, link_citations
from bots.chat.commands import CommandHelp, bare_words, typed_command
from bots.chat.markdown import INLINE_PARSER, as_code, as_text, outside_code
from bots.chat.splitting import split_markdown
from bots.discord import outgoing
from bots.documents.contents import InputFile, ReaderBroken, Unreadable
from bots.documents.formats import convert
from bots.models.apis.chat import _line_batches
from bots.models.apis.chat_reader import ChunkReader
from bots.models.errors import ProviderError
from bots.models.failures import ModelFailure
from bots.models.reasoning import visible_so_far, without_reasoning
from bots.models.streaming import Completion
from bots.slack import markdown_block, mrkdwn

WORD = "zq"  # Nothing in the markup looks like it, so it can be counted in the output.
TEXT = (
    *(f" {WORD} ", f" {WORD}", " ", "\n", "\n\n", "\r\n", "\t", "é", "榅桲。", "👩‍🔬", "\u200b"),
    *("\u2028", "\0", "1"),
)
MARKDOWN = (
    *TEXT,
    *("*", "**", "_", "~~", "`", "``", "```", "\n```\n", "\n```py\n", "\n~~~\n", "\\", "    "),
    *("\n> ", "\n- ", "\n1. ", "\n# ", "\n#### ", "\n---\n", "- [x] ", "|"),
    *("\n| a | b |\n|---|--:|\n", f"| {WORD} | 2 |\n", "<br>", "[", "]", "(", ")", "!["),
    *("](https://example.com/a_b)", "https://example.com/x?a=1&b=2 ", "<", ">", "&", "<@U123>"),
    *("<!channel>", "@here", "&lt;", "&#64;", "<https://example.com|x>", "](!here)", "@", "!"),
)
CITATIONS = (
    *TEXT,
    *("[1]", " [2]", "[3]", "[99]", "[1, 2]", "[1-3]", "[[2]]", "【1†x】", "[^1]", "(source 2)"),
    *("<sup>1</sup>", "[٢]", "(https://made.up/x)", "\nSources:\n", "\n- ", "`", "\n```\n", "[", "]"),
    *("argv", ",", "-", "\\", "#", "."),
)
COMMANDS = (
    *TEXT,
    *("!memory", "/memory", "memory", "Memory", "！ｍｅｍｏｒｙ", "please ", " thanks", " pin ", " erase "),
    *("confirm", "list", "`", "*", "“", "”", "?", ",", ".", "²", "\xa0"),
)
CELLS = (
    *TEXT,
    *(",", ",", ";", '"', '""', "\n", "\n", "|", "Total", "1,234.5", "1.234,5", "(5)", "-", "5%"),
    *("$", "€", "٣", "²", "2026-01-31", "31/02/26", "1e999", "=SUM(A1)", "sep=;\n", "```", "#"),
    *("\ufeff", "name", "9" * 40, "\r"),
)
REASONING = (
    *TEXT,
    *("<think>", "</think>", "<tool_call>", "[THINK]", "<answer>", "</answer>", "`", "```", "<", '"'),
)
ODD_VALUES = [None, True, -1, 1.5, 1e999, "", "7", "\ud800", [], [1], {}, {"a": 1}, [{"type": "text"}]]

SOURCES = {n: Citation(f"Page {n}", f"https://docs.example.com/{n}") for n in (1, 2, 3)}
KNOWN_COMMANDS = [
    CommandHelp("pin", "text", ""),
    CommandHelp("erase", "confirm", ""),
    CommandHelp("list", "page", ""),
]
LOOP = asyncio.new_event_loop()


def units(text):
    return len(text.encode("utf-16-le")) // 2


def assert_keeps_the_words(text, parts):
    """Only a code block's language may be dropped. A table's links are listed again, with their labels."""
    languages = "".join(re.findall(r"(?:```|~~~).*", text))
    shown = re.sub(r"\s|```|~~~", "", "".join(parts))
    assert shown.count(WORD) >= text.count(WORD) - languages.count(WORD), parts


def check_slack(text, rng):
    parts = mrkdwn.render(text)
    assert all(part.strip() and units(part) <= mrkdwn.PART_LIMIT for part in parts)
    assert not re.search(r"<(?!https?://|mailto:)", "".join(parts)), parts
    assert_keeps_the_words(text, parts)
    if blocks := markdown_block.render(text):
        assert all(units(block) <= markdown_block.PART_LIMIT for block in blocks)
        assert not re.search(r"<[@!](U123|channel|here)|@here", "".join(blocks)), blocks
        assert_keeps_the_words(text, blocks)


def check_discord(text, rng):
    parts = outgoing.render(text)
    assert all(part.strip() and units(part) <= outgoing.MAX_CHARACTERS for part in parts)
    assert_keeps_the_words(text, parts)


def check_splitting(text, rng):
    limit = rng.choice([30, 60, 200]) if len(text) < 1000 else 2000
    parts = split_markdown(text, limit)
    assert all(part.strip() and units(part) <= limit for part in parts), parts
    assert_keeps_the_words(text, parts)
    # The finished parts of a streaming answer never change.
    finished = split_markdown(text[: rng.randint(0, len(text))], limit)[:-1]
    assert parts[: len(finished)] == finished, (finished, parts)


def check_escaping(text, rng):
    assert outside_code(text, lambda prose: prose) == text
    assert as_code(text).count("```") == 2
    tokens = INLINE_PARSER.parseInline(as_text(text))[0].children
    assert all(token.type == "text" for token in tokens), as_text(text)
    shown, typed = "".join(token.content for token in tokens), " ".join(text.split())
    assert shown.replace("\u200b", "") == typed.replace("\u200b", "").replace("\0", "\ufffd"), shown


def check_citations(text, rng):
    cited = link_citations(text, SOURCES)
    links = set(re.findall(r"https://docs\.example\.com/\d", cited.linked))
    assert links == {each.url for each in cited.used} and "docs.example" not in cited.bare, cited
    numbers = dict.fromkeys(re.findall(r"\[\[(\d+)\]\]\(https://docs", cited.linked))
    assert list(numbers) == [str(n + 1) for n in range(len(cited.used))], cited
    if "Sources:" not in text:  # The model's own list of sources is dropped.
        assert cited.linked.count(WORD) == cited.bare.count(WORD) == text.count(WORD), cited
    code = as_code(text.replace("`", ""))
    assert link_citations(code, SOURCES).linked == code, link_citations(code, SOURCES)


def check_commands(text, rng):
    def read(typed, to_bot=True):
        return typed_command(typed, "memory", KNOWN_COMMANDS, to_bot=to_bot)

    command = read(text)
    assert read(f" {text}\r\n") == command and read(text, to_bot=False) in (None, command)
    assert command is None or re.search("memory|ｍｅｍｏｒｙ", text, re.IGNORECASE)
    assert "confirm" in text or "confirm" not in (command or "")
    assert len(bare_words(text)) <= 200 * 18  # Normalising can turn one character into 18.
    assert read(f"!memory pin {text}") == f"pin {text.strip()}".strip()


def read_tables(data):
    try:
        return convert(InputFile(data, "data.csv")).tables
    except Unreadable as error:
        if isinstance(error, ReaderBroken):
            raise error.__cause__ from None
        return []


def rows_of(table):
    return list(csv.reader(io.StringIO(table.csv.decode(), newline="")))


def check_any_table(text, rng):
    for table in read_tables(text.encode()):
        header, *rows = rows_of(table)
        assert len(rows) == table.rows and {len(row) for row in rows} <= {len(header)}, table
        assert all(header) and len(set(header)) == len(header), header


def check_saved_table(text, rng):
    """However a table is saved, its rows and its sum are the same."""
    amounts = [Decimal(rng.randint(-(10**7), 10**7)) / 100 for _ in range(rng.randint(2, 12))]
    names = [rng.choice(["Ada", "King, Ada", 'the "big" one', "a;b", "榅桲", "x\ny", "a|b"]) for _ in amounts]
    separator, quoting = rng.choice(",;\t|"), rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    marks, form = rng.choice([",.", ".,", " ,", "'."]), rng.choice(["{:.2f}", "{:,.2f}", "€{:,.2f}"])
    cells = [form.format(each).translate(str.maketrans(",.", marks)) for each in amounts]
    rows = [["name", "amount"], *zip(names, cells, strict=True)]
    above, below = rng.choice([[], [["Report"], []]]), [[]] * rng.randint(0, 2)
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, quoting=quoting, lineterminator=rng.choice(["\n", "\r\n"]))
    writer.writerows([*above, *rows, *below])
    [table] = read_tables(file.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
    header, *read = rows_of(table)
    assert header == rows[0] and [row[0] for row in read] == names, file.getvalue()
    assert [Decimal(row[1]) for row in read] == amounts, file.getvalue()


def read_stream(data, rng):
    async def packets():
        cuts = sorted(rng.choices(range(len(data) + 1), k=rng.randint(0, 20)))
        for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True):
            yield data[start:end]

    async def read():
        return [lines async for lines in _line_batches(packets())]

    reader = ChunkReader(completion := Completion())
    for lines in LOOP.run_until_complete(read()):
        reader.read(lines)
    reader.finish()
    return completion


def chunks_of(text, rng):
    def cut(whole):
        size = rng.randint(1, 9) + len(whole) // 100
        return [whole[start : start + size] for start in range(0, len(whole), size)]

    calls = [{"index": 0, "id": "a", "function": {"name": "note", "arguments": ""}}]
    calls += [{"index": 0, "function": {"arguments": each}} for each in cut(json.dumps({"text": text}))]
    deltas = [*({"content": each} for each in cut(text)), *({"tool_calls": [each]} for each in calls)]
    usage = {"prompt_tokens": 9, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 2}}
    last = {"model": "m", "choices": [{"delta": {}, "finish_reason": "tool_calls"}], "usage": usage}
    return [*({"choices": [{"delta": each}]} for each in deltas), last]


def as_events(chunks, rng):
    start, end = rng.choice(["data: ", "data:"]), rng.choice(["\n\n", "\r\n\r\n", "\n: ping\n\n", "\r\r"])
    events = (start + json.dumps(each, ensure_ascii=rng.random() < 0.5) + end for each in chunks)
    return (rng.choice(["", "", "\ufeff"]) + "".join(events)).encode()


def check_sound_stream(text, rng):
    """The answer does not depend on where the network cuts it, and half a stream is refused."""
    chunks = chunks_of(text, rng)
    completion = read_stream(as_events(chunks, rng), rng)
    assert "".join(completion.pieces) == text
    assert [call["args"] for call in completion.reply("", []).tool_calls] == [{"text": text}]
    with suppress(ModelFailure):
        read_stream(as_events(chunks[:-1], rng), rng)
        raise AssertionError("a stream without its end was accepted")


def check_odd_stream(text, rng):
    """With any value in any field, a stream is refused, or gives a reply that the rest of the bot can use."""
    chunks = chunks_of("Hello there", rng)
    parent = rng.choice([chunks[-1], rng.choice(chunks)])
    while True:
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (parent[key] and isinstance(parent[key], dict | list) and rng.random() < 0.85):
            break
        parent = parent[key]
    parent[key] = rng.choice(ODD_VALUES)
    try:
        completion = read_stream("".join(f"data: {json.dumps(each)}\n\n" for each in chunks).encode(), rng)
    except (ModelFailure, ProviderError, ValueError, LookupError, TypeError, AttributeError):
        return  # `stream_into` turns the last four into an unreadable answer.
    reply = completion.reply("", [])
    usage = reply.usage
    assert all(type(each) is int and each >= 0 for each in (usage.input, usage.output, usage.cache_read)), (
        usage
    )
    assert json.dumps([reply.text, reply.tool_calls, usage.served_by], ensure_ascii=False).encode()


def check_reasoning(text, rng):
    for shown in (without_reasoning(text), visible_so_far(text)):
        assert not Counter(shown) - Counter(text)
    if not re.search("[<[]", text):
        assert without_reasoning(text) == text.strip()
    if "</think>" not in text:
        thinking = f"<think>secret {text}</think>Done."
        assert without_reasoning(thinking) == "Done."
        assert "secret" not in visible_so_far(thinking[: rng.randint(0, len(thinking))])


class Target(NamedTuple):
    check: Callable
    pieces: Sequence[str] = ()  # Without any, the check makes its own input.


TARGETS = {
    "slack": Target(check_slack, MARKDOWN),
    "discord": Target(check_discord, MARKDOWN),
    "splitting": Target(check_splitting, MARKDOWN),
    "escaping": Target(check_escaping, MARKDOWN),
    "citations": Target(check_citations, CITATIONS),
    "commands": Target(check_commands, COMMANDS),
    "any-table": Target(check_any_table, CELLS),
    "saved-table": Target(check_saved_table),
    "sound-stream": Target(check_sound_stream, TEXT),
    "odd-stream": Target(check_odd_stream),
    "reasoning": Target(check_reasoning, REASONING),
}

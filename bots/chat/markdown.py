"""Changes to Markdown that both platforms need."""

import re
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, table
from markdown_it.utils import EnvType
from wcwidth import ljust, rjust, width


def _table_rows(state: StateBlock, first: int, end: int, silent: bool) -> bool:
    """Parse a table with one token per row. The parser's own rule makes three per cell, which is slow."""
    if not table(state, first, end, True):
        return False
    if not silent:
        last, terminators = first + 2, state.md.block.ruler.getRules("blockquote")
        parent, state.parentType = state.parentType, "table"
        while last < end and not (
            state.isEmpty(last)
            or state.sCount[last] < state.blkIndent
            or state.is_code_block(last)
            or any(rule(state, last, end, True) for rule in terminators)
        ):
            last += 1
        state.push("table", "", 0).map = [first, last]
        for row in range(first, last):
            state.push("inline", "", 0).map = [row, row + 1]
        state.line, state.parentType = last, parent
    return True


BLOCK_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
BLOCK_PARSER.block.ruler.at("table", _table_rows, {"alt": ["paragraph", "reference"]})
INLINE_PARSER = MarkdownIt("commonmark", {"html": False}).enable("strikethrough")

LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|\Z)")  # This splits lines as the parser does, unlike splitlines.
URL_PATTERN = r"https?://[\w./:%?=&#+~@-]*[\w/=]"
NEEDS_ESCAPE = re.compile(
    rf"(?P<url>{URL_PATTERN})"
    r"|[\\`~\[]|(?<! )\*|\*(?! )|(?<![^\W_])_|_(?![^\W_])|\|(?=\|)|(?<=\|)\||&(?=#?\w{1,32};)|^[#>+-]"
)
MARKUP_PATTERN = re.compile(r"[\\`*_~\[<&\0]|://")
SPARE_PADDING = 4000  # a table may double in size by padding, and grow by this much more
WIDEST_COLUMN = 60  # a longer cell sticks out, so that it does not pad every other row


def as_code(text: str, language: str = "") -> str:
    """Return a code block that the text cannot break out of."""
    # A longer fence would do for Markdown, but Discord ends a block at any three backticks.
    text = re.sub(r"``(?=`)", "``\u200b", text).removesuffix("\n")
    language = re.sub(r"[^\w+#.-]", "", language)
    return f"```{language}\n{text}\n```"


def as_text(text: str) -> str:
    """Escape someone's words so that they show on one line, exactly as typed."""
    line = NEEDS_ESCAPE.sub(lambda found: found["url"] or f"\\{found[0]}", " ".join(text.split()))
    line = re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", line)
    # Mentions and Slack's links are not Markdown, so a backslash would not stop them.
    return re.sub(r"<(?=\S)", "<\u200b", line)


def with_code_closed(text: str) -> str:
    """Close a code block that is still open at the end, so that it does not swallow what is added after."""
    if "```" not in text and "~~~" not in text:
        return text
    # A paragraph is added to the text, and then it shows where that paragraph ends up.
    last = BLOCK_PARSER.parse(f"{text}\n\n.")[-1]
    return f"{text}\n{last.markup}" if last.type == "fence" else text


def outside_code(text: str, change: Callable[[str], str]) -> str:
    """Apply `change` to each stretch of text between fenced and inline code."""
    if "`" not in text and "~~~" not in text:
        return change(text)
    pieces, done = [], 0
    for start, end in _code_spans(text):
        pieces += [change(text[done:start]), text[start:end]]
        done = end
    return "".join(pieces) + change(text[done:])


def _code_spans(text: str) -> Iterator[tuple[int, int]]:
    offsets = [0, *accumulate(map(len, LINE.findall(text)))]
    for token in BLOCK_PARSER.parse(text):
        if token.map and token.type == "fence":
            yield offsets[token.map[0]], offsets[token.map[1]]
        elif token.map and token.type == "inline":
            yield from _inline_code_spans(text, offsets[token.map[0]], offsets[token.map[1]])


def _inline_code_spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The parser keeps no positions inside a paragraph, so backticks are paired here."""
    runs = list(re.compile(r"(?<!\\)(\\*+)(`+)").finditer(text, start, end))
    last_of_length = {len(run[2]): run for run in runs}
    remaining = iter(runs)
    for run in remaining:
        opening = run.start(2) + len(run[1]) % 2  # a backslash escapes the first backtick
        length = run.end() - opening
        if last_of_length.get(length, run).end() > run.end():
            yield opening, next(later.end() for later in remaining if len(later[2]) == length)


class TableSize(NamedTuple):
    rows: int
    columns: int
    characters: int


def has_table(text: str) -> bool:
    """Look quickly for the dashes under a table's header. This may also match inside code."""
    return "|" in text and bool(re.search(r"-[ \t:]*\||\|[ \t:]*-", text))


def tables_to_code(text: str, keep: Callable[[TableSize], bool] = lambda table: False) -> str:
    """Turn tables into aligned code blocks. Their links follow them, since code cannot be clicked."""
    if not has_table(text):
        return text
    lines = LINE.findall(text)
    references: EnvType = {}
    for token in BLOCK_PARSER.parse(text, references):
        if token.type == "table" and token.map:
            first, last = token.map
            columns = max(line.strip().strip("|").count("|") for line in lines[first:last]) + 1
            if keep(TableSize(last - first - 1, columns, sum(map(len, lines[first:last])))):
                continue
            ending = "\n" if lines[last - 1].endswith(("\r", "\n")) else ""
            lines[first:last] = [_table_as_code(lines[first:last], references) + ending] + [""] * (
                last - first - 1
            )
    return "".join(lines)


def _table_as_code(lines: list[str], references: EnvType) -> str:
    indent = lines[1].removesuffix(lines[1].lstrip(" \t>"))  # A table in a list or a quote is indented.
    # Split here, because the parser drops the cells of a row that is longer than the header.
    header, rules, *body = (
        re.split(r"(?<!\\)\|", re.sub(r"^\||(?<!\\)\|$", "", line.removeprefix(indent).strip()))
        for line in lines
    )
    links: dict[str, None] = {}
    rows = [[_cell_text(source, references, links) for source in row] for row in (header, *body)]
    right = {column for column, rule in enumerate(rules) if re.fullmatch(r"-+:", rule.strip())}
    laid_out = _pad_rows(rows, right, room=2 * sum(map(len, lines)) + SPARE_PADDING) or map(" | ".join, rows)
    return "\n".join(indent + line for line in [*as_code("\n".join(laid_out)).split("\n"), *links])


def _pad_rows(rows: list[list[str]], right: set[int], room: int) -> list[str]:
    """Return the rows padded into columns, or nothing if that takes more than `room` characters."""
    widths: dict[int, int] = {}
    for row in rows:
        for column, cell in enumerate(row):
            widths[column] = max(widths.get(column, 1), min(width(cell), WIDEST_COLUMN))
    ends = list(accumulate(size + 2 for size in widths.values()))
    if sum(ends[len(row) - 1] for row in rows) > room:
        return []
    return [
        "  ".join(
            (rjust if column in right else ljust)(cell, widths[column]) for column, cell in enumerate(row)
        ).rstrip()
        for row in [rows[0], ["-" * size for size in widths.values()], *rows[1:]]
    ]


def _cell_text(source: str, references: EnvType, links: dict[str, None]) -> str:
    """A cell's plain text. Its links are added to `links`."""
    if not MARKUP_PATTERN.search(source):
        return " ".join(source.split())
    source = re.sub(r"(?i)<br ?/?>", " ", source.replace("\\|", "|")).strip()
    words: list[str] = []
    label_start, target = 0, None
    for token in INLINE_PARSER.parseInline(source, references)[0].children or ():
        words.append(token.content)
        if token.type == "link_open":
            label_start, target = len(words), token.attrs["href"]
        elif token.type == "link_close":
            links[_format_link("".join(words[label_start:]), str(target))] = target = None
        elif token.type == "image":
            links[_format_link(token.content, str(token.attrs["src"]))] = None
        elif token.type == "text" and target is None:
            links.update((_format_link("", url), None) for url in re.findall(URL_PATTERN, token.content))
    return " ".join("".join(words).split())


def _format_link(label: str, url: str) -> str:
    if label in ("", url):
        return f"- {url}"
    label = as_text(label).replace("]", "\\]")
    return f"- [{label}]({url.replace('(', '%28').replace(')', '%29')})"

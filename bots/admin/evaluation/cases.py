"""Reads the file of cases. Its cells stay text, since a date or a number that was tidied would not match."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from bots import logs
from bots.admin.evaluation.phrases import find, fold, split_phrases
from bots.chat.cleaning import escape_invisible
from bots.documents import separators
from bots.documents import text as plain_text
from bots.documents.contents import InputFile, Unreadable, encoding_note
from bots.documents.formats import MAGIC_BYTES
from bots.documents.formulas import without_apostrophes
from bots.documents.headers import HEADER_SEARCH_ROWS
from bots.settings import SetupError

COLUMNS = ("question", "person", "channel", "source", "contains", "never")
MAX_BYTES, MAX_CASES, MAX_LISTED = 5 * 2**20, 5000, 20
ROUNDED_NUMBER = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)
SPREADSHEET_ERROR = re.compile(r"#(?:NAME\?|REF!|VALUE!|ERROR!|N/A)|Err:\d+")


@dataclass(frozen=True)
class Case:
    row: int  # A spreadsheet shows this number beside it.
    question: str
    person: str = ""
    channel: str = ""
    sources: tuple[str, ...] = ()
    contains: tuple[str, ...] = ()
    never: tuple[str, ...] = ()


class BadCase(Exception):
    """A case cannot be asked. The text names the cause and the fix."""


def refusal(problems: Sequence[tuple[int, BadCase]]) -> SetupError:
    """Names every cause at once, each with its rows."""
    rows: dict[str, list[str]] = {}
    for row, problem in problems:
        rows.setdefault(escape_invisible(str(problem)), []).append(str(row))
    lines = [
        f"Row {each[0]}: {cause}" if len(each) == 1 else f"Rows {', '.join(each[:MAX_LISTED])}: {cause}"
        for cause, each in rows.items()
    ]
    more = [f"… and {len(lines) - MAX_LISTED} more."] if lines[MAX_LISTED:] else []
    return SetupError("\n".join(["No case was asked.", *lines[:MAX_LISTED], *more]))


def read_cases(path: Path) -> list[Case]:
    rows = _rows(path)
    start = next(number for number, row in enumerate(rows) if "question" in map(_column_name, row))
    header = _header(rows[start])
    cases, problems = [], []
    for number, row in enumerate(rows[start + 1 :], start + 2):
        if any(row) and list(map(_column_name, row)) != header:
            try:
                cases.append(_case(number, header, row))
            except BadCase as problem:
                problems.append((number, problem))
    if problems:
        raise refusal(problems)
    if not 0 < len(cases) <= MAX_CASES:
        raise SetupError(f"{path} has {len(cases):,} cases under its header. Give from 1 to {MAX_CASES:,}.")
    return cases


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise SetupError(f"{path} has more than {MAX_BYTES // 2**20} MB. Split it.")
    if not data:
        return ""
    not_csv = SetupError(f'{path} is not a CSV file. In a spreadsheet, save it as "CSV UTF-8".')
    if any(signature.match(data) for signature in MAGIC_BYTES.values()):
        raise not_csv
    try:
        contents = plain_text.read(InputFile(data))
    except Unreadable:
        raise not_csv from None
    if contents.assumed_encoding:
        logs.say(f'{path}: {encoding_note(contents.assumed_encoding)}. Save it as "CSV UTF-8" to be sure.')
    return contents.text


def _rows(path: Path) -> list[list[str]]:
    """The header shows the separator. Counting cells would be misled by the `|` and `;` in lists."""
    body, named = separators.unwrap(_text(path))

    def known_columns(separator: str) -> int:
        first_rows = islice(separators.rows_of(body, separator), HEADER_SEARCH_ROWS)
        names = (set(map(_column_name, row)) for row in first_rows)
        return max((len(each & set(COLUMNS)) for each in names if "question" in each), default=0)

    separator = named or max(reversed(separators.SEPARATORS), key=known_columns)
    if not known_columns(separator):
        raise SetupError(
            f'{path} has no column "question". Its first row names the columns: {",".join(COLUMNS)}'
        )
    if line := separators.unclosed_quote(body, separator):
        raise SetupError(f"In {path}, a quote near line {line} is never closed. Close it, or double it.")
    rows = (
        [without_apostrophes(cell.strip()) for cell in row] for row in separators.rows_of(body, separator)
    )
    return [*([[]] if named else []), *rows]


def _column_name(title: str) -> str:
    name = fold(title).strip()
    return {"questions": "question", "sources": "source"}.get(name, name)


def _header(titles: list[str]) -> list[str]:
    names = list(map(_column_name, titles))
    for title, name in zip(titles, names, strict=True):
        if name in COLUMNS and names.count(name) > 1:
            raise SetupError(f'Two columns are called "{name}". Keep one, and part its phrases with |.')
        if name and name not in COLUMNS:
            # A mistyped column would check nothing, and so pass.
            unused = [each for each in COLUMNS if each not in names]
            near = [each for each in unused if each in name.split()] or get_close_matches(
                name, unused, 1, 0.7
            )
            if near:
                raise SetupError(f'There is no column "{escape_invisible(title)}"; did you mean "{near[0]}"?')
            logs.say(f'The column "{escape_invisible(title)}" is ignored.')
    return names


def _case(number: int, header: list[str], row: list[str]) -> Case:
    if any(row[len(header) :]) or any(row[max(i for i, name in enumerate(header) if name) + 1 :]):
        raise BadCase("It has more cells than the header. Put a text that has a comma in double quotes.")
    cells = dict.fromkeys(COLUMNS, "") | dict(zip(header, row, strict=False))
    for name in COLUMNS:
        if ROUNDED_NUMBER.fullmatch(cells[name]) or SPREADSHEET_ERROR.fullmatch(cells[name]):
            raise BadCase(
                f'A spreadsheet has turned its {name} into "{cells[name]}". Retype it after an apostrophe.'
            )
    if not cells["question"]:
        raise BadCase("It has no question.")
    case = Case(
        number,
        cells["question"],
        " ".join(cells["person"].split()),
        " ".join(cells["channel"].split()),
        tuple(filter(None, map(str.strip, re.split(r"[|\n]", cells["source"])))),
        split_phrases(cells["contains"]),
        split_phrases(cells["never"]),
    )
    for phrase in (*case.contains, *case.never):
        if not fold(phrase):
            raise BadCase(
                f'"{phrase}" has no letter or digit to look for. Leave the cell empty for no check.'
            )
    for phrase in case.never:
        if find(phrase, fold(case.question)):
            raise BadCase(
                f'"{phrase}" is in the question, so it always reaches the prompt. Pick other words.'
            )
    return case

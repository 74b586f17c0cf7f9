"""Writes docs/reference.md from the code."""

import argparse
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from pydantic.fields import FieldInfo

from bots.app import App
from bots.cli import parser
from bots.settings import Settings

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
TEMPLATE = """\
# Reference

`make docs` generates this page from the code.

## Settings

They come from the environment or from [`.env`](operations.md#the-env-file).

{settings}

## Command line

{description}

{shell}

## Chat commands

Only the person who asks sees the answer. In a Slack thread, type `!memory` in place of `/memory`.

{chat}

## Stored records

{records}
"""


@cache
def built_app() -> App:
    """On scratch data, and whatever the environment holds."""
    with tempfile.TemporaryDirectory() as scratch:
        (servers := Path(scratch, "mcp.json")).write_text('{"mcpServers": {}}')
        switched_on = {"bot_search_channels": ("ALL",), "bot_mcp_config": servers}
        app = App(
            Settings.model_construct(bot_data_dir=Path(scratch), bot_config=Path(os.devnull), **switched_on),
            [],
        )
        app.store.close()
        return app


def declared_records() -> list[tuple[list[str], str, str, str]]:
    """Each kind's buckets, what it holds, what export and erase do with it, and how long it lasts."""
    records = built_app().records
    return [
        (
            [bucket.name for bucket in kind.buckets],
            kind.holds,
            ", ".join(["exported"] * bool(kind.export) + ["erased"] * bool(kind.erase)) or "holds no words",
            kind.lasts,
        )
        for kind in records.kinds
    ] + [
        (
            [each.name for each in (kind.bucket, *kind.bodies)],
            kind.holds,
            "exported, erased",
            "with its message",
        )
        for kind in records.session_kinds
    ]


def reference() -> str:
    settings = [
        (f"`{name.upper()}`", _default(field), field.description)
        for name, field in Settings.model_fields.items()
    ]
    chat = [
        (f"`{f'/memory {each.name} {each.hint}'.strip()}`", each.description)
        for each in built_app().router.listed
    ]
    records = [(", ".join(f"`{name}`" for name in names), *rest) for names, *rest in declared_records()]
    return TEMPLATE.format(
        settings=_table(("setting", "default", "meaning"), settings),
        description=parser().description,
        shell=_table(("command", "what it does"), _usages(parser(), "twiceshy", "", set())),
        chat=_table(("command", "what it does"), chat),
        records=_table(("buckets", "hold", "a person's part is", "lasts"), records),
    )


def _default(field: FieldInfo) -> str:
    value = field.default
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    return f"`{value}`" if isinstance(value, int | float | str) and value != "" else ""


def _usages(
    command: argparse.ArgumentParser, name: str, summary: str, explained: set[str]
) -> Iterator[tuple[str, str]]:
    """Not argparse's own layout, which changes with the terminal's width and Python's version."""
    groups = [each for each in command._actions if isinstance(each, argparse._SubParsersAction)]
    arguments = [each for each in command._actions if each.dest != "help" and each not in groups]
    positionals = [each for each in arguments if not each.option_strings]
    # An argument that several commands share is explained only once.
    new = [each for each in arguments if each.help and each.help not in explained]
    explained.update(each.help for each in new)
    words = name
    for each in positionals:
        shown = each.metavar or "|".join(each.choices)
        words += f" [{shown}]" if each.nargs == "?" else f" {shown}"
    if summary:
        notes = [f"`{each.metavar}`: {each.help}" for each in new if each in positionals]
        yield f"`{words}`", ". ".join([summary, *notes])
    # An option after `-- COMMAND…` would go to that command, and not to ours.
    start = name if any(each.nargs == argparse.REMAINDER for each in positionals) else words
    for each in new:
        if each.option_strings:
            yield f"`{' '.join(filter(None, [start, each.option_strings[0], each.metavar]))}`", each.help
    for group in groups:
        for choice in group._choices_actions:
            yield from _usages(group.choices[choice.dest], f"{words} {choice.dest}", choice.help, explained)


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [[" ".join(cell.replace("|", "\\|").split()) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in [head, ["---"] * len(head), *lines])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")

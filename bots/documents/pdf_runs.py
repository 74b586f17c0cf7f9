"""A PDF page's characters, joined into runs, with raised, lowered and struck text marked."""

import ctypes
import math
from collections.abc import Iterator
from itertools import groupby
from typing import Any, Literal

import pypdfium2.raw as raw

from bots.documents.layout import Run, Span
from bots.documents.marks import Shift, shifted

# PDFium's marks for a hyphen at a line's end, and the bullets of the Symbol and Wingdings fonts.
MEANT = {0: "\ufffd", 2: "-", 0xFFFE: "-", 0xF0B7: "•", 0xF0A7: "•"}

Look = Shift | Literal["~~"] | None


def runs_of(page: Any, characters: Any) -> Iterator[tuple[int, Run]]:
    """With the direction of each. Positions are turned so that the text runs from left to right."""
    run, direction, space = None, 0, False
    parts: list[tuple[Look, str]] = []
    rules, gap = _rules(page), 0.0
    for degrees, char in _characters(characters):
        if char.text.isspace():
            space = True
            continue
        look: Look = "~~" if rules and not degrees and _is_struck(char, rules) else None
        if run is not None:
            rise, gap = (
                (char.baseline - run.baseline) / run.size,
                max(char.left - run.right, run.left - char.right),
            )
            widest_gap = (3 if parts == [(None, "•")] else 0.8) * max(run.size, char.size)
            if degrees != direction or abs(rise) > 0.65 or gap > widest_gap:
                yield direction, _finished(run, parts)
                run = None
            elif (
                char.size * 0.85 > run.size and rise < -0.2
            ):  # it began with a raised mark, as a footnote does
                parts = [("^", text) for _, text in parts]
                run.baseline, run.size = char.baseline, char.size
            elif abs(rise) > (0.08 if char.size < 0.85 * run.size else 0.25):
                look = "^" if rise > 0 else "_"
        if run is None:
            run, direction, parts, space = char, degrees, [], False
        run.left, run.right = min(run.left, char.left), max(run.right, char.right)
        # PDFium adds a line break of its own around raised text, so there only a real gap is a space.
        if space and (gap > 0.1 * run.size or look == parts[-1][0]):
            parts.append((look if look == parts[-1][0] else None, " "))
        parts.append((look, char.text))
        space = False
    if run is not None:
        yield direction, _finished(run, parts)


def _finished(run: Run, parts: list[tuple[Look, str]]) -> Run:
    groups = [(look, "".join(text for _, text in group)) for look, group in groupby(parts, lambda p: p[0])]
    text = "".join(
        f"~~{text}~~" if look == "~~" else shifted(look, text) if look else text for look, text in groups
    )
    run.text = text.encode("utf-16", "surrogatepass").decode(
        "utf-16", "replace"
    )  # joins the halves of an emoji
    return run


def _characters(characters: Any) -> Iterator[tuple[int, Run]]:
    handle, box, x, y = characters.raw, raw.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
    blank = Run(" ", 0, 0, 0, 1)
    for index in range(characters.count_chars()):
        code = raw.FPDFText_GetUnicode(handle, index)
        text = MEANT.get(code) or chr(code)
        if text.isspace():
            yield 0, blank
            continue
        raw.FPDFText_GetLooseCharBox(handle, index, box)
        raw.FPDFText_GetCharOrigin(handle, index, x, y)
        # To the nearest quarter turn, since a slanted font counts as turned a little.
        degrees = round(math.degrees(raw.FPDFText_GetCharAngle(handle, index)) / 90) % 4 * 90
        if degrees == 0:
            place = box.left, box.right, y.value, box.top - box.bottom
        elif degrees == 90:
            place = -box.top, -box.bottom, x.value, box.right - box.left
        elif degrees == 180:
            place = -box.right, -box.left, -y.value, box.top - box.bottom
        else:
            place = box.bottom, box.top, -x.value, box.right - box.left
        yield degrees, Run(text, *place[:3], max(place[3], 0.1))


def _rules(page: Any) -> dict[int, list[Span]]:
    """The thin level lines, by their height on the page."""
    rules: dict[int, list[Span]] = {}
    for path in page.get_objects(filter=[raw.FPDF_PAGEOBJ_PATH], max_depth=1):
        left, bottom, right, top = path.get_bounds()
        if top - bottom < 2.5 < right - left:
            rules.setdefault(round((top + bottom) / 2), []).append((left, right))
    return rules


def _is_struck(char: Run, rules: dict[int, list[Span]]) -> bool:
    low, high = round(char.baseline + 0.18 * char.size), round(char.baseline + min(0.42 * char.size, 30))
    middle = (char.left + char.right) / 2
    return any(left < middle < right for y in range(low, high + 1) for left, right in rules.get(y, ()))

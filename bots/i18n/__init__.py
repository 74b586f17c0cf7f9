"""Translates what code says in chat. Logs, the command line and prompts stay in English."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from gettext import GNUTranslations, NullTranslations
from io import BytesIO
from pathlib import Path

from bots.i18n.languages import ENGLISH

CATALOGUES = Path(__file__).parent / "catalogues"

_language = ContextVar("language", default=ENGLISH)


def current_language() -> str:
    return _language.get()


@contextmanager
def speaking(language: str) -> Iterator[None]:
    """Translate into this language inside the block, and in the tasks that start there."""
    token = _language.set(language)
    try:
        yield
    finally:
        _language.reset(token)


def tr(sentence: str, /, **values: object) -> str:
    """Translate a whole sentence, and fill in its `{placeholders}`."""
    return _catalogue(current_language()).gettext(sentence).format(**values)


def tr_plural(singular: str, plural: str, count: int, /, **values: object) -> str:
    """Translate a sentence whose form depends on a number, which fills in `{count}`."""
    from bots.i18n.formats import format_number  # That module imports this one.

    sentence = _catalogue(current_language()).ngettext(singular, plural, count)
    # A small number is written alike in every language, which spares most turns the loading of Babel.
    return sentence.format(count=count if count < 1000 else format_number(count), **values)


def translatable(sentence: str) -> str:
    """Mark a constant for the catalogues. Pass it to `tr` where it is said."""
    return sentence


@cache
def _catalogue(language: str) -> NullTranslations:
    path = CATALOGUES / f"{language}.po"
    if not path.exists():  # English has no catalogue, since the source is written in it.
        return NullTranslations()
    # Babel is imported here, so that a bot that speaks only English does not load it.
    from babel.messages.mofile import write_mo
    from babel.messages.pofile import read_po

    compiled = BytesIO()
    with path.open("rb") as file:
        write_mo(compiled, read_po(file))
    compiled.seek(0)
    return GNUTranslations(compiled)

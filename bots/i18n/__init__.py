"""Translates what code says in chat. Logs, the command line and prompts stay in English."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from gettext import GNUTranslations, NullTranslations
from io import BytesIO
from pathlib import Path
from string import Formatter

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
    return _Filler().format(_catalogue(current_language()).gettext(sentence), **values)


def tr_plural(singular: str, plural: str, count: int, /, **values: object) -> str:
    """Translate a sentence whose form depends on a number, which fills in `{count}`."""
    from bots.i18n.formats import format_number  # That module imports this one.

    sentence = _catalogue(current_language()).ngettext(singular, plural, count)
    # A small number is written alike in every language, which spares most turns the loading of Babel.
    return _Filler().format(sentence, count=count if count < 1000 else format_number(count), **values)


def translatable(sentence: str) -> str:
    """Mark a constant for the catalogues. Pass it to `tr` where it is said."""
    return sentence


class Phrase(str):
    """English text that remembers how it was made, so that `translated` can make it again."""

    sentence: str
    values: dict[str, object]

    def __str__(self) -> str:
        return self  # This way, `str(error)` is still a phrase if the error was raised with one.


def phrase(sentence: str, /, **values: object) -> Phrase:
    """Make a text that a log or the model reads in English, and a person reads through `translated`."""
    text = Phrase(sentence.format(**values))
    text.sentence, text.values = sentence, values
    return text


def translated(text: str | Exception) -> str:
    """Translate a phrase, or an error that holds one. A text that no catalogue has stays as it is.

    The store keeps a phrase as plain text, which can then be translated only if it had no placeholders.
    """
    text = str(text)
    if not isinstance(text, Phrase):
        return text and _catalogue(current_language()).gettext(text)
    values = {
        name: translated(each) if isinstance(each, Phrase) else each for name, each in text.values.items()
    }
    return tr(text.sentence, **values)


class _Filler(Formatter):
    """Groups the digits of a placeholder such as `{count:,}` as the current language does."""

    def format_field(self, value: object, format_spec: str) -> str:
        if format_spec != "," or current_language() == ENGLISH:
            return format(value, format_spec)
        from babel.numbers import format_decimal

        return format_decimal(str(value), locale=current_language().replace("-", "_"))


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

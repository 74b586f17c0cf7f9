"""Brings the gettext catalogues in line with the source: `make catalogues`.

New sentences are added without a translation, and those that the source no longer has are removed.
"""

import ast
import re
from collections.abc import Iterator
from io import StringIO
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.pofile import read_po, write_po

from bots.i18n import CATALOGUES
from bots.i18n.languages import ENGLISH, LANGUAGES

ROOT = Path(__file__).parent.parent
FORMS = {"tr": 1, "tr_plural": 2, "translatable": 1, "phrase": 1}  # This many arguments are sentences.
COMMENT_PATTERN = re.compile(r"# (Translators: .*(?:\n *# .*)*)")
# Babel's own header has a date, which would change each time, and blanks for a translator's name.
HEADER = r"""# Model-translated. No native speaker has checked these sentences.
msgid ""
msgstr ""
"Language: {locale}\n"
"Plural-Forms: {plural_forms}\n"
"Content-Type: text/plain; charset=utf-8\n"

"""
# Babel gives these languages a third form, for round millions. The plural reads well enough there.
PLURAL_FORMS = {
    "es": "nplurals=2; plural=(n != 1);",
    "fr": "nplurals=2; plural=(n > 1);",
    "pt-BR": "nplurals=2; plural=(n > 1);",
}
TRANSLATED = [language for language in LANGUAGES if language != ENGLISH]


def source_files() -> list[Path]:
    return [path for path in sorted((ROOT / "bots").rglob("*.py")) if b"bots.i18n" in path.read_bytes()]


def sentences_in(source: str) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Yield each sentence's forms, with the `# Translators:` comments since the sentence before it.

    Babel's own extractor misses calls inside an f-string, and those among another call's arguments.
    """
    comments = {source.count("\n", 0, each.start()): each[1] for each in COMMENT_PATTERN.finditer(source)}
    calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    for call in sorted(calls, key=lambda node: (node.lineno, node.col_offset)):
        count = FORMS.get(call.func.id, 0) if isinstance(call.func, ast.Name) else 0
        if forms := tuple(str(each.value) for each in call.args[:count] if isinstance(each, ast.Constant)):
            above = [comments.pop(line) for line in list(comments) if line < call.lineno]
            yield forms, [re.sub(r"\n *# ", " ", comment) for comment in above]


def sentences_in_source() -> Catalog:
    template = Catalog()
    for path in source_files():
        location = (path.relative_to(ROOT).as_posix(), 0)
        for forms, comments in sentences_in(path.read_text(encoding="utf-8")):
            template.add(forms if forms[1:] else forms[0], locations=[location], auto_comments=comments)
    return template


def _header(language: str) -> str:
    locale = language.replace("-", "_")
    return HEADER.format(locale=locale, plural_forms=PLURAL_FORMS.get(language, Catalog(locale).plural_forms))


def read_catalogue(language: str) -> Catalog:
    path, locale = CATALOGUES / f"{language}.po", language.replace("-", "_")
    if not path.exists():
        return read_po(StringIO(_header(language)), locale)
    with path.open("rb") as file:
        return read_po(file, locale)


def write_catalogue(language: str, catalogue: Catalog) -> None:
    with (CATALOGUES / f"{language}.po").open("wb") as file:
        file.write(_header(language).encode())
        write_po(file, catalogue, width=0, omit_header=True, ignore_obsolete=True, include_lineno=False)


def main() -> None:
    template = sentences_in_source()
    CATALOGUES.mkdir(exist_ok=True)
    for language in TRANSLATED:
        catalogue = read_catalogue(language)
        catalogue.update(template, no_fuzzy_matching=True)
        write_catalogue(language, catalogue)
        missing = sum(1 for each in catalogue if not (all(each.string) if each.pluralizable else each.string))
        print(f"{language}: {missing} of {len(catalogue)} sentences have no translation")


if __name__ == "__main__":
    main()

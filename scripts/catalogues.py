"""Brings the gettext catalogues in line with the source: `make catalogues`.

New sentences are added without a translation, and those that the source no longer has are removed.
"""

from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.extract import extract_from_file
from babel.messages.pofile import read_po, write_po

from bots.i18n import CATALOGUES
from bots.i18n.languages import ENGLISH, LANGUAGES

ROOT = Path(__file__).parent.parent
KEYWORDS = {"tr": (1,), "tr_plural": (1, 2), "translatable": (1,), "phrase": (1,)}
# Babel's own header has a date, which would change each time, and blanks for a translator's name.
HEADER = r"""# Model-translated. No native speaker has checked these sentences.
msgid ""
msgstr ""
"Language: {catalogue.locale}\n"
"Plural-Forms: {catalogue.plural_forms}\n"
"Content-Type: text/plain; charset=utf-8\n"

"""
TRANSLATED = [language for language in LANGUAGES if language != ENGLISH]


def source_files() -> list[Path]:
    return [path for path in sorted((ROOT / "bots").rglob("*.py")) if b"bots.i18n" in path.read_bytes()]


def sentences_in_source() -> Catalog:
    template = Catalog()
    for path in source_files():
        for _, sentence, comments, _ in extract_from_file("python", path, KEYWORDS, ["Translators:"]):
            template.add(sentence, locations=[(path.relative_to(ROOT).as_posix(), 0)], auto_comments=comments)
    return template


def read_catalogue(language: str) -> Catalog:
    path, locale = CATALOGUES / f"{language}.po", language.replace("-", "_")
    if not path.exists():
        return Catalog(locale)
    with path.open("rb") as file:
        return read_po(file, locale)


def write_catalogue(language: str, catalogue: Catalog) -> None:
    with (CATALOGUES / f"{language}.po").open("wb") as file:
        file.write(HEADER.format(catalogue=catalogue).encode())
        write_po(file, catalogue, width=0, omit_header=True, ignore_obsolete=True, include_lineno=False)


def main() -> None:
    template = sentences_in_source()
    for language in TRANSLATED:
        catalogue = read_catalogue(language)
        catalogue.update(template, no_fuzzy_matching=True)
        write_catalogue(language, catalogue)
        missing = sum(1 for each in catalogue if not (all(each.string) if each.pluralizable else each.string))
        print(f"{language}: {missing} of {len(catalogue)} sentences have no translation")


if __name__ == "__main__":
    main()

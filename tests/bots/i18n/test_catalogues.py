"""Every catalogue has each sentence of the source, with the same placeholders and code."""

import re
from collections import Counter
from string import Formatter

import pytest

from bots.i18n import CATALOGUES, speaking, translated
from scripts.catalogues import TRANSLATED, read_catalogue, sentences_in_source

pytestmark = pytest.mark.parametrize("language", TRANSLATED)


@pytest.fixture(scope="module")
def source():
    return {message.id for message in sentences_in_source() if message.id}


@pytest.fixture(scope="module")
def catalogues():
    return {language: read_catalogue(language) for language in TRANSLATED}


def forms(text):
    return (text,) if isinstance(text, str) else tuple(text)


def fixed_parts(sentence):
    """What a translation must copy: placeholders with their formats, code spans, links and bold marks."""
    fields = {(name, spec, how) for _, name, spec, how in Formatter().parse(sentence) if name is not None}
    return fields, Counter(re.findall(r"`[^`]*`|`|\*\*|\]\(", sentence))


def test_it_has_the_sentences_of_the_source_and_no_others(language, source, catalogues):
    present = {message.id for message in catalogues[language] if message.id}
    assert present == source, "Run `make catalogues`, and translate what it adds."


def test_each_sentence_is_translated_in_all_its_forms(language, catalogues):
    catalogue = catalogues[language]
    unfinished = [
        message.id
        for message in catalogue
        if message.id
        if message.fuzzy
        or not all(forms(message.string))
        or len(forms(message.string)) != (catalogue.num_plurals if message.pluralizable else 1)
    ]
    assert unfinished == []


def test_no_sentence_has_more_forms_than_the_language(language, catalogues):
    """Babel drops the extra forms as it reads, so the file's own text is checked."""
    text = (CATALOGUES / f"{language}.po").read_text(encoding="utf-8")
    expected = 1 if language in ("ja", "zh") else 2
    assert catalogues[language].num_plurals == expected
    assert f"msgstr[{expected}]" not in text


def test_placeholders_and_code_are_unchanged(language, catalogues):
    changed = [
        (message.id, text)
        for message in catalogues[language]
        if message.id
        for text in filter(None, forms(message.string))
        # English may leave the count out of its singular, and so may the first of several forms.
        if fixed_parts(text) != fixed_parts(forms(message.id)[-1])
        if not (
            forms(message.string)[1:]
            and text == message.string[0]
            and fixed_parts(text) == fixed_parts(message.id[0])
        )
    ]
    assert changed == []


def test_labels_and_descriptions_fit_the_platforms(language, catalogues):
    """Slack cuts a button's label at 75 characters, and Discord a command's description at 100."""
    too_long = [
        message.string
        for message in catalogues[language]
        # Unlike sentences and clauses, these start with a capital and have no full stop.
        if isinstance(message.id, str) and re.fullmatch(r"[A-Z][^.\n]{1,99}", message.id)
        if len(message.string) > (75 if len(message.id) < 30 else 100)
    ]
    assert too_long == []


def test_the_bot_loads_it(language, catalogues):
    with speaking(language):
        assert translated("Approve") == catalogues[language]["Approve"].string != "Approve"

"""One text is English for a log or the model, and translated for a person."""

import pickle

import pytest

from bots import i18n
from bots.documents.contents import Unreadable
from bots.documents.reading import read
from bots.i18n import phrase, speaking, translated
from bots.models.failures import Cause, ModelFailure

GERMAN = {
    "it holds no text": "sie enthält keinen Text",
    "Cut after {limit:,}: {reason}": "Nach {limit:,} gekürzt: {reason}",
    Cause.RATE_LIMIT.value: "Zu viele Anfragen{status}.",
}


@pytest.fixture(autouse=True)
def _german(tmp_path, monkeypatch):
    entries = (f'msgid "{english}"\nmsgstr "{german}"\n' for english, german in GERMAN.items())
    (tmp_path / "de.po").write_text("\n".join(entries), encoding="utf-8")
    monkeypatch.setattr(i18n, "CATALOGUES", tmp_path)
    i18n._catalogue.cache_clear()
    with speaking("de"):
        yield
    i18n._catalogue.cache_clear()


def test_a_phrase_is_english_until_it_is_translated_with_its_parts():
    made = phrase("Cut after {limit:,}: {reason}", limit=12345, reason=phrase("it holds no text"))
    error = pickle.loads(pickle.dumps(Unreadable(made)))
    assert f"{error}" == "Cut after 12,345: it holds no text"
    assert translated(error) == "Nach 12.345 gekürzt: sie enthält keinen Text"


def test_a_failure_of_the_model_is_logged_in_english():
    failure = ModelFailure(Cause.RATE_LIMIT, 429)
    assert str(failure).startswith("The model provider is rate limiting me (429).")
    assert translated(failure) == "Zu viele Anfragen (429)."


@pytest.mark.parametrize("text", ["", "a {brace", "{unknown}"])
def test_other_text_stays_as_it_is(text):
    assert translated(text) == translated(ValueError(text)) == text


async def test_a_reason_from_the_child_process_is_translated():
    with pytest.raises(Unreadable) as raised:
        await read(b"<html><body></body></html>", name="empty.html")
    assert (str(raised.value), translated(raised.value)) == ("it holds no text", "sie enthält keinen Text")

import pytest

from bots.chat.short_answers import is_cancel, is_stop, is_yes
from bots.i18n import speaking, tr
from bots.i18n.languages import LANGUAGES


@pytest.mark.parametrize(
    ("recognise", "texts"),
    [
        (is_stop, ["arrête", "Arrete !", "arrêtez, s’il vous plaît", "Hör auf damit", "bitte stopp"]),
        (
            is_stop,
            ["¡Detente!", "no, pare", "pare por favor", "请停止。", "停下来吧", "止めてください", "ｽﾄｯﾌﾟ"],
        ),
        (is_stop, ["Arrête\u202f!", "« Arrête »", "arrête ça tout de suite", "hör bitte auf", "¡Párate!"]),
        (is_stop, ["停！", "「停止」", "不要说了", "やめて〜", "やめてー", "ＳＴＯＰ！", "请stop"]),
        (is_yes, ["oui, s’il te plaît", "Ouais !", "ja gerne", "apruebo", "好啊！", "可以的", "OKです"]),
        (is_cancel, ["Abbrechen", "annule ça", "cancélalo", "para ya", "cancelar", "取消", "キャンセル"]),
        (
            is_yes,
            [
                "Ja, bitte",
                "oui, vas-y",
                "Sí",
                "si por favor",
                "sim",
                "好的，可以",
                "はい、お願いします",
                "👍🏽",
            ],
        ),
    ],
)
def test_stop_cancel_and_yes_are_understood_in_each_language(recognise, texts):
    assert [text for text in texts if not recognise(text)] == []


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_word_on_a_button_is_understood_when_it_is_typed(language):
    with speaking(language):
        assert is_stop(tr("Stop")) and is_cancel(tr("Cancel"))
        assert is_yes(tr("Approve")) and is_yes(tr("yes"))


@pytest.mark.parametrize(
    "text",
    [
        "arrête le serveur",
        "no pare",
        "não pare",
        "不要停",
        "停止服务器",
        "止めないで",
        "para qué",
        "por favor",
        "不好",
        "不行",
        "stopwatch",
        "mach das nicht",
        "tout",
        "",
    ],
)
def test_a_sentence_that_only_holds_such_a_word_is_none_of_them(text):
    assert (is_stop(text), is_cancel(text), is_yes(text)) == (False, False, False)

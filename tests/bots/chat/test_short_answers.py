import pytest

from bots.chat.short_answers import is_cancel, is_stop, is_yes


@pytest.mark.parametrize(
    ("recognise", "texts"),
    [
        (is_stop, ["arrête", "Arrete !", "arrêtez, s’il vous plaît", "Hör auf damit", "bitte stopp"]),
        (
            is_stop,
            ["¡Detente!", "no, pare", "pare por favor", "请停止。", "停下来吧", "止めてください", "ｽﾄｯﾌﾟ"],
        ),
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
        "",
    ],
)
def test_a_sentence_that_only_holds_such_a_word_is_none_of_them(text):
    assert (is_stop(text), is_cancel(text), is_yes(text)) == (False, False, False)

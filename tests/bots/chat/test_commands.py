import pytest

from bots.chat.commands import typed_command
from bots.chat.short_answers import is_stop
from scripts.reference import built_app

COMMANDS = built_app().router.listed


@pytest.mark.parametrize(
    ("text", "when_addressed", "otherwise"),
    [
        ("!memory clear", "clear", "clear"),
        ("  /Memory\u00a0 SHOW ", "SHOW", "SHOW"),
        ("!brain", "", ""),
        ("memory reset.", "reset.", None),
        ("memory erase confirm", "erase confirm", None),
        ("memory forget my cat's name", "forget my cat's name", None),
        ("memory blocks lift ab12", "blocks lift ab12", None),
        ("memory usage is high on db1", None, None),
        ("memory blocks are 4 KB, right?", None, None),
        ("memory on this laptop is low", None, None),
        ("memory", None, None),
        ("!memoryless", None, None),
        ("`!memory clear`", "clear", "clear"),
        ("```\n!memory clear\n```", "clear", "clear"),
        ("**!memory clear**", "clear", "clear"),
        ("`!memory` _clear_", "clear", "clear"),
        ("！ｍｅｍｏｒｙ\u3000clear", "clear", "clear"),
        ("please !memory clear, thanks!", "clear", "clear"),
        ("`!memory pin say please`", "pin say please", "pin say please"),
        ("!memory pin run `make`", "pin run `make`", "pin run `make`"),
        ("!memory pin Who is on call? Ask Ben", "pin Who is on call? Ask Ben", "pin Who is on call? Ask Ben"),
        ("Memory pin layout of the STM32?", None, None),
        ("memory share between two processes, how is that done", None, None),
        ("memory share a2bcde", "share a2bcde", None),
        ("what does `!memory clear` do", None, None),
        ("`!memory clear` did nothing", None, None),
        ("`!memory pin` is what you want, Ben", "pin is what you want, Ben", None),
        ("`!memory clear`, please", "clear", "clear"),
        ("memory share 2 processes need", None, None),
    ],
)
def test_typed_commands(text, when_addressed, otherwise):
    assert typed_command(text, "brain", COMMANDS, to_bot=True) == when_addressed
    assert typed_command(text, "brain", COMMANDS, to_bot=False) == otherwise


def test_stop_is_the_word_alone():
    assert all(
        map(
            is_stop,
            [
                "stop",
                " STOP! ",
                "/stop",
                "!stop",
                "Stop.",
                "stop please",
                "Please stop.",
                "`stop`",
                "wait, stop generating",
                "ＳＴＯＰ！",
            ],
        )
    )
    assert not any(map(is_stop, ["stop the server", "don't stop", "stop?", "stop the nginx service, please"]))

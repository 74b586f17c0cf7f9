"""Asks the operator, on a terminal or through a pipe. Raises EOFError when the answers run out."""

import sys
from collections.abc import Sequence

from prompt_toolkit import prompt


def ask(question: str, default: str = "", *, secret: bool = False) -> str:
    shown = "Enter keeps it" if secret else default
    line = f"{question} [{shown}]: " if default else f"{question}: "
    if sys.stdin.isatty():
        answer = prompt(line, is_password=secret)
    else:
        answer = input(line)
        print()
    # Quotes come along when a value is copied from code.
    return answer.strip("\ufeff\u200b\u00a0 \t\r\n\"'“”") or default


def choose(question: str, options: Sequence[str], default: str) -> str:
    """An option can be given by its number, its name or its first letters."""
    while True:
        answer = ask(f"{question} ({', '.join(options)})", default).lower()
        matches = [
            option
            for number, option in enumerate(options, 1)
            if answer == str(number) or option.lower().startswith(answer)
        ]
        if len(matches) == 1:
            return matches[0]
        print(f"Type one of these: {', '.join(options)}.")


def confirm(question: str, default: bool) -> bool:
    return choose(question, ("yes", "no"), "yes" if default else "no") == "yes"

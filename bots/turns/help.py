"""The two parts of `/memory help`: things to ask, and the commands."""

from collections.abc import Collection, Iterable

from bots.chat import Place
from bots.i18n import tr, translatable
from bots.turns.commands import Command

# An example is given only where its tool can be used.
EXAMPLES = {
    "search": translatable("What do our docs say about expenses?"),
    "read_channel": translatable("What did I miss in #general since Monday?"),
    "run_python": translatable("Chart the sales by month in the attached spreadsheet."),
    "schedule": translatable("Remind me tomorrow at 9 to call the bank."),
    "remember": translatable("Remember that I prefer short answers."),
}


def things_to_ask(tools: Collection[str], place: Place, *, is_admin: bool) -> str:
    examples = [tr(example) for tool, example in EXAMPLES.items() if tool in tools]
    examples.append(tr("Draft a short note about Friday's release."))
    if is_admin and place.kind != "dm" and "configure_channel" in tools:
        examples.append(tr("In this channel, answer without a mention."))
    if place.platform == "terminal":
        title = tr("**Things to ask**")
    else:
        title = tr("**Things to ask**, in a DM or with a mention in a channel")
    return "\n".join([title, *(f"- {example}" for example in examples)])


def list_commands(prefix: str, commands: Iterable[Command], place: Place) -> str:
    lines = [tr("**Commands**")]
    for command in commands:
        usage = f"{prefix} {command.name} {command.help.hint}".strip()
        lines.append(f"- `{usage}`: {tr(command.description)}")
    if place.platform == "slack":
        note = tr(
            "Slash commands do not work in threads. "
            "There, type `!{name} clear`, or use a message's shortcuts.",
            name=prefix[1:],
        )
        lines += ["", note]
    return "\n".join(lines)

"""What `/memory settings` shows: each value that holds in a channel, and where it comes from."""

from bots.chat import Button, Card
from bots.chat.markdown import as_text
from bots.chat.presets import preset_buttons
from bots.features.channel_settings.cards import LABELS, Wording, prompt_block
from bots.features.channel_settings.changes import values_of
from bots.i18n import tr
from bots.i18n.formats import format_day
from bots.rules import FILE_REFUSED_NOTE
from bots.rules.from_chat import Setting
from bots.turns.commands import Request
from bots.turns.feature import Core

FOR_ADMINS_ONLY = ("prompt", "sources")  # These may tell of things that not everyone here may read.


async def settings_card(core: Core, request: Request) -> Card:
    place, rules = request.place, core.rules
    stored = await core.store.atransact(lambda tx: rules.from_chat.load(tx, place))
    in_file = rules.channel_in_file(place)
    channel = in_file.over(stored.rules)
    ids = [*channel.hand_over_to, *(_id_of(each) for each in stored.settings.values() if each.by)]
    wording = await Wording.look_up(request.platform, place, ids, stored.bot_names)
    lines = []
    for key, value in values_of(channel).items():
        is_hidden = key in FOR_ADMINS_ONLY and value and not request.is_admin
        words = tr("shown only to admins") if is_hidden else wording.value(key, value)
        origin = _origin(key in in_file.model_fields_set, stored.settings.get(key), wording)
        lines.append(_line(tr(LABELS[key]), words, origin))
    text = tr("**This channel's settings**") + "\n"
    if not request.is_admin:
        return Card(text + "\n".join(lines))
    if channel.model:
        lines.append(_line(tr("Model"), as_text(channel.model), "`twiceshy.toml`"))
    if channel.tools is not None:
        lines.append(_line(tr("Tools"), wording.value("tools", channel.tools), "`twiceshy.toml`"))
    text += "\n".join(lines) + prompt_block(channel.prompt)
    if rules.is_file_refused:  # Not every admin gets the DM that says so.
        text += "\n\n" + tr(FILE_REFUSED_NOTE)
    text += "\n\n" + tr("To change one, mention me and say what you want, or pick a preset.")
    undo = [
        Button(tr("Undo the last change"), f"settings undo {change.id}", needs_place=True)
        for change in stored.changes[-1:]
    ]
    return Card(text, (*undo, *preset_buttons()))


def _line(label: str, value: str, origin: str) -> str:
    return "- " + tr("{setting}: **{value}** ({origin})", setting=label, value=value, origin=origin)


def _id_of(setting: Setting) -> str:
    return setting.by.rpartition(":")[2]


def _origin(is_in_file: bool, setting: Setting | None, wording: Wording) -> str:
    if is_in_file:
        return tr("`twiceshy.toml`, which wins over a change from chat") if setting else "`twiceshy.toml`"
    if not setting:
        # Translators: This is the value of a setting that nobody has changed.
        return tr("default")
    day = format_day(setting.at)
    if not setting.by:
        return tr("set from chat on {day}", day=day)
    return tr("set from chat by {name} on {day}", name=wording.name(_id_of(setting)), day=day)

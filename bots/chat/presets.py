"""The ready-made ways for the bot to work in a channel. A press shows an admin what would change."""

from bots.chat.messages import Button
from bots.i18n import tr

HELP_DESK, ALERTS, ONLY_WHEN_MENTIONED = "help-desk", "alerts", "mentions"


def preset_buttons() -> tuple[Button, ...]:
    labels = {
        # Translators: These three buttons choose how the bot works in a channel.
        HELP_DESK: tr("Help desk"),
        ALERTS: tr("Alerts"),
        ONLY_WHEN_MENTIONED: tr("Only when mentioned"),
    }
    return tuple(Button(label, f"settings preset {name}", needs_place=True) for name, label in labels.items())

"""Tells the model which language the channel or the team reads."""

from bots.agent.context import TurnContext
from bots.i18n.languages import ENGLISH, LANGUAGES


def describe_language(turn: TurnContext, team_language: str) -> str:
    if own := turn.channel.language:
        return f"Answer in {LANGUAGES[own][0]}, this channel's language, unless asked for another."
    if team_language == ENGLISH or turn.place.platform == "terminal":
        return ""
    name = LANGUAGES[team_language][0]
    # An alert or a pasted log is mostly in English, whatever its readers speak.
    if turn.person.standing == "bot":
        return f"Answer in {name}, the team's language."
    return f"Answer in {name}, the team's language, unless the speaker's own words are in another."

"""A person's say over all that is held about them."""

from bots.features.privacy.personal_data import PersonalData
from bots.turns.commands import Command
from bots.turns.feature import Core, Feature


def feature(core: Core) -> Feature:
    personal = PersonalData(core)
    return Feature(
        commands=[
            Command(
                "export", personal.export, "Get everything that I hold about you, as a file", who="anyone"
            ),
            Command(
                "erase", personal.erase, "Remove everything that I hold about you", "confirm", who="anyone"
            ),
        ],
        jobs={"scrub": personal.scrub},
    )

"""The commands with which a person exports or erases everything that is stored about them."""

from bots.features.privacy import damaged
from bots.features.privacy.personal_data import ERASES_IN_PROGRESS, PersonalData
from bots.i18n import translatable
from bots.sessions.records import bookkeeping
from bots.sessions.wiping import WIPE_JOB, Wiper
from bots.turns.commands import Command
from bots.turns.feature import Core, Feature


def feature(core: Core) -> Feature:
    personal = PersonalData(core)
    return Feature(
        records=[
            bookkeeping(ERASES_IN_PROGRESS, holds="how far an erase has got", lasts="until it is done"),
            damaged.record_kind(core),
        ],
        commands=[
            Command(
                "export",
                personal.export,
                translatable("Get everything that I hold about you, as a file"),
                who="anyone",
            ),
            Command(
                "erase",
                personal.erase,
                translatable("Remove everything that I hold about you"),
                "confirm",
                who="anyone",
            ),
        ],
        jobs={
            "erase": personal.resume,
            "scrub": personal.scrub,
            WIPE_JOB.kind: Wiper(core.store, core.jobs, core.store.scrub).run,
        },
    )

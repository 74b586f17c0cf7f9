"""Saves what staff answered in a thread, so that the next person who asks gets it from the bot."""

from bots.features.saved_answers.commands import AnswersCommand
from bots.features.saved_answers.finder import AnswerFinder
from bots.features.saved_answers.offers import CHANGED_JOB, OFFER_JOB, Offers, note_gap
from bots.features.saved_answers.privacy import AnswerPrivacy
from bots.features.saved_answers.records import OFFER_DAYS, OFFERS, REVISION
from bots.features.saved_answers.saving import CloseQuestions, Saving
from bots.i18n import translatable
from bots.sessions.records import bookkeeping
from bots.turns.commands import Command
from bots.turns.feature import Core, Feature

__all__ = ["AnswerFinder", "feature", "note_gap"]


def feature(core: Core, finder: AnswerFinder, close_questions: CloseQuestions) -> Feature:
    offers, privacy = Offers(core), AnswerPrivacy(core)
    command = AnswersCommand(core, finder, Saving(core, close_questions))
    description = translatable("Saved answers; you can add: save, remove ID, export")
    return Feature(
        records=[
            privacy.records,
            bookkeeping(OFFERS, holds="threads whose answer may be saved", lasts=f"{OFFER_DAYS} days"),
            bookkeeping(REVISION, holds="a mark that changes with the saved answers", lasts="for good"),
        ],
        commands=[
            Command(
                "answers",
                command.run,
                description,
                "text",
                ("save", "remove", "export", "question", "answer"),
                who="anyone",
            )
        ],
        jobs={OFFER_JOB: offers.send, CHANGED_JOB: offers.send},
        listener=privacy,
        intercept=offers.notice_staff,
        finish_indexing=finder.finish_indexing,
    )

"""Files that people share, long results of tools, and files that the bot attaches."""

from bots.chat import Message
from bots.features.files import records, repairs  # noqa: F401  # Importing the repairs declares them.
from bots.features.files.attach_file import attach_file
from bots.features.files.library import FileLibrary
from bots.features.files.long_results import LongResultMiddleware
from bots.features.files.read_file import read_file_tool
from bots.features.files.shared_files import SharedFiles
from bots.sessions.forgetting import drop_tool_details
from bots.turns.feature import Core, Feature
from memory.store import Transaction


def feature(core: Core, library: FileLibrary) -> Feature:
    return Feature(
        records=[records.RECORD_KIND],
        tools=[read_file_tool(library, core.budget.page), attach_file],
        on_edit=_drop_removed_files,
        prepare=SharedFiles(core, library).prepare,
        middleware=[LongResultMiddleware(core, library)],
    )


def _drop_removed_files(tx: Transaction, session: str, message: Message, old: str | None) -> None:
    attached = {f"{message.id}/{attachment.id}" for attachment in message.attachments}
    for key, document in tx.read(records.DOCUMENTS.of(session)).items():
        if document.message_id == message.id and not document.tool and key not in attached:
            records.delete(tx, session, key)
            drop_tool_details(tx, session, since=message.sent_at)

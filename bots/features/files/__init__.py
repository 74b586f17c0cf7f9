"""Files that people share, and files that the bot attaches."""

from bots.chat import Message
from bots.features.files.attach_file import attach_file
from bots.features.files.read_file import read_file_tool
from bots.features.files.records import DOCUMENTS
from bots.features.files.shared_files import SharedFiles
from bots.sessions.forgetting import drop_tool_details
from bots.sessions.records import SessionRecordKind
from bots.turns.feature import Core, Feature
from memory.store import Transaction


def feature(core: Core) -> Feature:
    return Feature(
        records=[SessionRecordKind(bucket=DOCUMENTS, holds="shared files", export_as="files")],
        tools=[read_file_tool(core.store), attach_file],
        on_edit=_drop_detached,
        prepare=SharedFiles(core).prepare,
    )


def _drop_detached(tx: Transaction, session: str, message: Message, old: str | None) -> None:
    attached = {f"{message.id}/{attachment.id}" for attachment in message.attachments}
    for key, document in tx.read(DOCUMENTS.of(session)).items():
        if document.message_id == message.id and key not in attached:
            tx.delete(DOCUMENTS.of(session), key)
            drop_tool_details(tx, session, since=document.at)

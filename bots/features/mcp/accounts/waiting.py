"""A turn that is parked for its asker's sign-in, or for their consent to use the account in this room."""

from bots import clock
from bots.chat import Button, Card, Place
from bots.chat.markdown import as_text
from bots.features.mcp.accounts.records import SIGN_IN_WAITS
from bots.i18n import tr
from bots.jobs.queue import JobQueue
from bots.sessions.journal import ATTEMPTS, Attempt
from memory.store import Transaction

LINK_SECONDS = 1800  # The SDK forgets an unfinished sign-in after this long.
SIGN_IN, CONSENT = "sign-in", "consent"  # An approval's `kind` is "sign-in:SERVER" or "consent:SERVER".


def consent_key(place: Place) -> str:
    """Returns the key that consent is stored under. It changes when outsiders join, so the bot asks again."""
    return f"{place.audience} with outsiders" if place.outsiders else place.audience


def awaited_server(attempt: Attempt | None, kind: str) -> str | None:
    approval = attempt.approval if attempt else None
    if approval and approval.until > clock.now() and approval.kind.startswith(f"{kind}:"):
        return approval.kind.partition(":")[2]
    return None


def resume_turn(tx: Transaction, jobs: JobQueue, attempt: Attempt) -> None:
    """Restarts the turn without deciding on its call, which may still need an approval."""
    attempt.approval = None
    attempt.restart(tx, jobs)


def resume_after_sign_in(tx: Transaction, jobs: JobQueue, person: str, server: str) -> None:
    for session in tx.read(SIGN_IN_WAITS.of(person)):
        attempt = tx.get(ATTEMPTS, session)
        if attempt and attempt.to.author.key == person and awaited_server(attempt, SIGN_IN) == server:
            tx.delete(SIGN_IN_WAITS.of(person), session)
            resume_turn(tx, jobs, attempt)


def sign_in_or_consent_card(attempt: Attempt, card: Card) -> Card:
    if attempt.outcome or not attempt.approval:
        return card
    kind, _, server = attempt.approval.kind.partition(":")
    asker, number = as_text(attempt.to.author.name), attempt.approval.id
    skip = f"deny {number}"
    if kind == SIGN_IN:
        return Card(
            tr(
                "{name}, I have sent you a private link to sign in to {server}. I go on after that.",
                name=asker,
                server=as_text(server),
            ),
            # Translators: "Skip" goes on without a sign-in.
            (Button(tr("Get a new link"), f"accounts connect {server}"[:90]), Button(tr("Skip"), skip)),
        )
    if kind == CONSENT:
        return Card(
            tr(
                "{name}, may I use your own {server} account in this channel? Everyone who can read it "
                "will see my answers, with what I find there. This holds until you disconnect the "
                "account.",
                name=asker,
                server=as_text(server),
            ),
            (Button(tr("Allow"), f"accounts allow {number}", "primary"), Button(tr("Deny"), skip, "danger")),
        )
    return card

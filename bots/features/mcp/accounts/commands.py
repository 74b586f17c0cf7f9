"""The `/memory accounts` command, which lists, connects and disconnects a person's accounts."""

from bots import logs
from bots.chat import Button, Card, Person, Place
from bots.chat.markdown import as_text
from bots.features.mcp.accounts.records import ACCOUNTS
from bots.features.mcp.accounts.sign_in import SignInFailed, SignIns
from bots.features.mcp.accounts.waiting import CONSENT, awaited_server, consent_key, resume_turn
from bots.i18n import tr, translated
from bots.i18n.formats import format_day
from bots.rules import NOT_ALLOWED_REPLY
from bots.sessions.journal import ATTEMPTS
from bots.turns.commands import Request
from bots.turns.feature import Core
from memory.store import StoreUnavailable, Transaction

MAX_BUTTONS = 25
MAX_COMMAND_CHARS = 90


def link_card(core: Core, server: str, link: str) -> Card:
    steps = [
        tr(
            "Sign in to {server}. This link is for you alone, and lasts 30 minutes: <{link}>",
            server=as_text(server),
            link=link,
        ),
        tr("Copy the address that the last page shows.")
        if core.settings.bot_public_url
        else tr("You end on a page that does not load, at 127.0.0.1. Copy that page's whole address."),
        tr(
            "Send it to me in a DM, or run `{prefix} accounts ADDRESS`. Give it to nobody else.",
            prefix=core.prefix,
        ),
    ]
    return Card("\n".join(f"{number}. {step}" for number, step in enumerate(steps, start=1)))


class AccountCommands:
    def __init__(self, core: Core, sign_ins: SignIns) -> None:
        self._core, self._sign_ins = core, sign_ins

    async def run(self, request: Request) -> Card:
        verb, name = [*request.argument.split(maxsplit=1), "", ""][:2]
        match verb.lower():
            case "" | "list":
                return await self._accounts_card(request.person)
            case "connect":
                return await self._connect(request, name)
            case "disconnect":
                return await self._disconnect(request, name)
            case "allow":
                return await self._core.store.atransact(lambda tx: self._give_consent(tx, request, name))
        return Card(tr("Add `connect NAME`, `disconnect NAME`, or the whole address where a sign-in ended."))

    async def finish(self, place: Place, person: Person, callback: str) -> Card:
        try:
            server = await self._sign_ins.finish(person.key, callback)
        except SignInFailed as failure:
            logs.audit(person.key, place.session, "sign-in", "failed")
            return Card(translated(failure))
        except StoreUnavailable:
            return Card(tr("I cannot reach my storage right now. Please send that again in a moment."))
        logs.audit(person.key, place.session, f"sign-in:{server}", "connected")
        return Card(
            tr("Your {server} account is connected. I use it only when you ask.", server=as_text(server))
        )

    async def _accounts_card(self, person: Person) -> Card:
        accounts = await self._core.store.atransact(lambda tx: tx.read(ACCOUNTS.of(person.key)))
        if not accounts:
            return Card(tr("You have connected no account. I send you a link when a question needs one."))
        lines, buttons = [tr("**Accounts**")], []
        for server, account in accounts.items():
            line = tr(
                "{server}, since {day}. Channels where you allow it: {count}.",
                server=as_text(server),
                day=format_day(account.since),
                count=len(account.rooms),
            )
            lines.append(f"- {line}")
            if len(command := f"accounts disconnect {server}") <= MAX_COMMAND_CHARS:
                buttons.append(Button(tr("Disconnect {server}", server=server), command, "danger"))
        lines += ["", tr("To remove one: `{prefix} accounts disconnect NAME`", prefix=self._core.prefix)]
        return Card("\n".join(lines), tuple(buttons[:MAX_BUTTONS]))

    async def _connect(self, request: Request, name: str) -> Card:
        if not self._core.rules.admits(request.person, request.place):
            return Card(tr(NOT_ALLOWED_REPLY))
        if not (servers := list(self._sign_ins.servers)):
            return Card(tr("There is no service that you can sign in to."))
        if not (server := server_named(name, servers)):
            return Card(tr("Name one of these: {servers}.", servers=as_text(", ".join(servers))))
        try:
            return link_card(self._core, server, await self._sign_ins.start(request.person.key, server))
        except SignInFailed as failure:
            return Card(translated(failure))

    async def _disconnect(self, request: Request, name: str) -> Card:
        person = request.person.key
        accounts = await self._core.store.atransact(lambda tx: tx.read(ACCOUNTS.of(person)))
        if not (server := server_named(name, list(accounts))):
            return Card(
                tr("You have no such account. `{prefix} accounts` lists yours.", prefix=self._core.prefix)
            )
        is_revoked = await self._sign_ins.disconnect(person, server)
        logs.audit(person, request.place.session, f"sign-in:{server}", "disconnected")
        text = tr("Disconnected from {server}.", server=as_text(server))
        if not is_revoked:
            # Translators: "It" is the service, and "that" is the disconnection.
            text += " " + tr("It did not confirm that, so remove me in its own settings too.")
        return Card(text)

    def _give_consent(self, tx: Transaction, request: Request, number: str) -> Card:
        attempt, person = tx.get(ATTEMPTS, request.place.session), request.person.key
        server = awaited_server(attempt, CONSENT)
        if not (attempt and attempt.approval and server and attempt.approval.id == number.lower()):
            return Card(tr("That request is closed: it was already decided, or it timed out."))
        if person != attempt.to.author.key:
            return Card(tr("Only the account's owner can allow that."))
        if account := tx.get(ACCOUNTS.of(person), server):
            account.rooms.append(consent_key(attempt.to.place))
            tx.put(ACCOUNTS.of(person), server, account)
        resume_turn(tx, self._core.jobs, attempt)
        tx.on_commit(lambda: logs.audit(person, request.place.session, f"consent:{server}", "allowed"))
        return Card(tr("Allowed."))


def server_named(name: str, servers: list[str]) -> str | None:
    wanted = name.strip("`'\". ").casefold()
    return name if name in servers else next((s for s in servers if s.casefold() == wanted), None)

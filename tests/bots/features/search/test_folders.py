import errno
import json
import os
import shutil
import tracemalloc
from pathlib import Path

import pytest

from bots import clock
from bots.admin.backup import backup
from bots.chat import Person, Place, PlatformUnavailable
from bots.documents.front_matter import FrontMatter
from bots.features.privacy.personal_data import PersonalData
from bots.features.search.audience import Audience
from bots.features.search.commands import SourcesCommand
from bots.features.search.documents import pieces_of
from bots.features.search.sources.base import Scan
from bots.features.search.sources.configured import configured_sources
from bots.features.search.startup import start
from bots.settings import SetupError
from bots.turns.admin_notices import NOTICES
from bots.turns.commands import Request
from tests.doubles.stub_platform import StubPlatform


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


def folders_of(core):
    return configured_sources(core.settings, core.rules)


def test_hidden_files_keys_and_links_that_leave_the_folder_are_skipped(open_core):
    hidden = [
        "docs/.env",
        "docs/.git/a.md",
        "docs/~$a.docx",
        "docs/tls.key",
        "docs/a.png",
        "docs/hr/pay.md",
        "out/a.md",
    ]
    write(dict.fromkeys(["docs/a.md", "docs/sub/B.TXT", "docs/..2026/mounted.md", *hidden], "x"))
    links = {"in.md": "a.md", "k8s.md": "..2026/mounted.md", "out.md": "../out/a.md", "dir": "../out"}
    links |= {"env.md": ".env", "pay.md": "hr/pay.md", "loop.md": "loop.md", "dead.md": "nowhere"}
    for name, target in links.items():
        Path("docs", name).symlink_to(target)
    os.mkfifo("docs/pipe.md")

    docs, hr = folders_of(open_core(bot_docs="docs/; ./docs/hr, docs"))

    assert {each.name for each in docs.files(Scan())} == {"a.md", "sub/B.TXT", "in.md", "k8s.md"}
    assert [each.name for each in hr.files(Scan())] == ["pay.md"]


def test_the_bots_own_files_are_no_documents(open_core):
    write({"a.md": "x", "data/notes.txt": "x"})
    [folder] = folders_of(open_core(bot_docs="."))
    assert [each.name for each in folder.files(Scan())] == ["a.md"]


async def test_added_changed_removed_and_bad_files(indexed):
    docs = indexed("docs", openai_api_key="sk-the-bots-own-key")
    write(
        {"docs/a.md": "\ufeff# A\r\none sk-the-bots-own-key", "docs/b.csv": "x,y\n1,2", "docs/empty.md": ""}
    )
    first = await docs.refresh()
    assert first.keys() == {"a.md", "b.csv"} and first["a.md"] == "one [redacted]"
    assert "empty.md: it holds no text" in docs.status()

    before = Path("docs/a.md").stat()  # noqa: ASYNC240
    write({"docs/a.md": "two", "docs/empty.md": "full", "docs/b.csv": ""})
    os.utime("docs/a.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert await docs.refresh() == {"a.md": "two", "empty.md": "full"}

    ids = docs.ids()
    docs.restart()
    os.utime("docs/a.md")
    await docs.refresh()
    assert docs.ids() == ids

    docs.database.drop(docs.source.source)  # A damaged index is emptied like this.
    Path("docs/empty.md").unlink()  # noqa: ASYNC240
    assert await docs.refresh() == {"a.md": "two"}


async def test_a_folder_that_is_away_keeps_its_index_and_does_not_stop_a_restart(indexed):
    docs = indexed("docs")
    with pytest.raises(SetupError, match="not a folder"):
        start(docs.core, docs.core.library, [docs.source], True, True)
    write({"docs/a.md": "one"})
    texts, ids = await docs.refresh(), docs.ids()

    shutil.move("docs", "unmounted")
    docs.restart()
    start(docs.core, docs.core.library, [docs.source], True, True)
    assert await docs.refresh() == texts and "out of reach" in docs.status() and len(docs.notices()) == 1

    Path("docs").mkdir()  # noqa: ASYNC240
    assert await docs.refresh() == texts and "vanished" in docs.status()

    Path("unmounted").replace("docs")  # noqa: ASYNC240
    assert await docs.refresh() == texts and docs.ids() == ids
    assert docs.status() == "- docs: 1 file, up to date" and not docs.notices()


@pytest.mark.parametrize("leaves_mount_point", [True, False])
async def test_a_subfolder_keeps_its_index_for_a_minute(indexed, monkeypatch, leaves_mount_point):
    def unmount():
        shutil.move("docs/mount", "unmounted")
        if leaves_mount_point:
            Path("docs/mount").mkdir()

    def wait(seconds):
        later = clock.now() + seconds
        monkeypatch.setattr(clock, "now", lambda: later)

    docs, others = indexed("docs"), {"a.md", "b.md", "c.md"}
    write({f"docs/{name}": "text" for name in [*others, "mount/d.md", "mount/deep/e.md"]})
    texts, ids = await docs.refresh(), docs.ids()
    unmount()
    assert await docs.refresh() == texts
    wait(50)
    assert await docs.refresh() == texts
    Path("unmounted").replace("docs/mount")  # noqa: ASYNC240
    assert await docs.refresh() == texts and docs.ids() == ids

    unmount()
    await docs.refresh()
    wait(50)
    docs.restart()
    assert await docs.refresh() == texts
    wait(11)
    assert (await docs.refresh()).keys() == others and not docs.notices()


async def test_what_is_surely_gone_from_a_subfolder_leaves_at_once(indexed):
    docs = indexed("docs")
    write({f"docs/{name}.md": "text" for name in ["a", "b", "hr/pay", "old/c", "sub/d", "sub/e"]})
    await docs.refresh()
    shutil.rmtree("docs/old")
    Path("docs/sub/e.md").unlink()  # noqa: ASYNC240
    docs = indexed("docs, docs/hr")  # That subfolder may now have fewer readers.
    assert (await docs.refresh()).keys() == {"a.md", "b.md", "old/c.md", "sub/d.md"}
    docs.reader.refresh_now()
    assert (await docs.refresh()).keys() == {"a.md", "b.md", "sub/d.md"}


@pytest.mark.parametrize("broken", ["pathlib.Path.read_bytes", "os.scandir"])
async def test_an_io_error_keeps_a_file_and_it_is_tried_again(indexed, monkeypatch, broken):
    works = {"pathlib.Path.read_bytes": Path.read_bytes, "os.scandir": os.scandir}[broken]

    def fail(path):
        if "/docs/sub" in str(path):
            raise OSError(errno.EIO, "Input/output error")
        return works(path)

    docs = indexed("docs")
    write({"docs/a.md": "a", "docs/sub/b.md": "old"})
    await docs.refresh()
    write({"docs/sub/b.md": "newer"})
    with monkeypatch.context() as patch:
        patch.setattr(broken, fail)
        assert (await docs.refresh())["sub/b.md"] == "old" and "Input/output error" in docs.status()
    assert (await docs.refresh())["sub/b.md"] == "newer" and "error" not in docs.status()


async def test_a_notion_export_is_named_without_its_ids_and_a_new_url_changes_the_links(indexed):
    write(
        {f"docs/Expenses {'1f' * 16}/Travel policy {'0a' * 16}.md": "---\nslug: travel\n---\nTake the train."}
    )
    for host in ("a.test", "b.test"):
        docs = indexed("docs", f'[docs.docs]\nurl = "https://{host}/{{page}}/"')
        await docs.refresh()
        [passage] = docs.passages()
        assert docs.source.label(passage.item) == "Expenses/Travel policy.md"
        assert passage.address.startswith(f"https://{host}/") and passage.address.endswith("/travel/")


@pytest.mark.parametrize(
    ("url", "file", "published_at", "link"),
    [
        ("/{page}/", "install/index.md", "", "/install/"),
        ("/{page}/", "billing/README.md", "", "/billing/"),
        ("/d/{page}/", "_index.md", "", "/d/"),
        ("/{page}", "a/Index.mdx", "", "/a"),
        ("/{page}.html", "a/README.md", "", "/a/index.html"),
        ("/{page}.md", "a/README.md", "", "/a/README.md"),
        ("/{page}/", "v1.2/notes.md", "", "/v1.2/notes/"),
        ("/d/{page}/", "a/b.md", "c", "/d/a/c/"),
        ("/d/{page}/", "a/b.md", "/c", "/d/c/"),
        ("/d/{page}", "a/b.md", "/d/c/", "/d/c/"),
        ("/d/{page}/", "a/b.md", "https://elsewhere.test/", "/d/a/b/"),
    ],
)
def test_a_page_is_linked_where_site_generators_publish_it(open_core, url, file, published_at, link):
    [folder] = folders_of(open_core(f'[docs.docs]\nurl = "https://x.test{url}"', bot_docs="docs"))
    assert folder.link_to(file, FrontMatter(address=published_at)) == f"https://x.test{link}"


async def test_files_of_secrets_are_skipped_and_named_and_other_files_are_redacted(indexed):
    docs = indexed("docs")
    core = docs.core
    key = "-----BEGIN OPENSSH PRIVATE KEY-----\n" + "hunter2AbCdEfGh12345\n" * 90
    by_name = ["secrets.yaml", "env.production", ".env", "a.env.bak", "id_rsa", "TLS.PEM", "secrets/billing"]
    by_text = {"deploy": key, "db_password.txt": "hunter2\n", "k8s.yml": "kind: Secret\ndata:\n  a: hunter2"}
    read = {
        "secrets.md": f"# Secrets\nThe billing password is hunter2.\n\n{key}\nRotate it.",
        "env.example": "DB_PASSWORD=<yours>",
        "users.csv": "name,password\nAda,hunter2",
    }
    export = json.dumps(await PersonalData(core).held_about("slack:T1:U1") | {"said": "hunter2"}, indent=2)
    files = dict.fromkeys(by_name, "billing: hunter2") | by_text | read | {"ada.txt": export.encode("utf-16")}
    write({f"docs/{name}": text for name, text in files.items()})
    Path("docs/link.md").symlink_to("secrets.yaml")  # noqa: ASYNC240
    backup(core.store, Path("docs/monday"))
    write({"docs/tail.txt": '["history/slack:T1:D1","1","{}",null,null]'})

    for _ in range(2):
        assert await docs.refresh() == {
            "secrets.md": "The billing password is [redacted].\n\n[redacted]\n\nRotate it.",
            "env.example": "DB_PASSWORD=<yours>",
            "users.csv": "name,password\nAda,[redacted]",
        }
        assert docs.status().splitlines() == [
            "- docs: 3 files, up to date",
            f"  - skipped as keys or passwords: {', '.join(sorted([*by_name, *by_text]))}",
            "  - skipped as the bot's own backups or exports: ada.txt, monday, tail.txt",
        ]


@pytest.mark.parametrize(
    ("text", "gaps"),
    [
        (lambda: "- a\n" * 50_000, 0),
        (lambda: "".join(f"{'#' * n} {'h' * 110}\n" for n in range(1, 6)) + "###### a\n" * 15_000, 1),
    ],
)
async def test_a_long_document_is_not_parsed_in_the_bots_process(text, gaps):
    await pieces_of("first.md", b"loads the readers", [])
    tracemalloc.start()
    try:
        pieces = await pieces_of("list.md", text().encode(), [])
        assert tracemalloc.get_traced_memory()[1] < (40 if gaps else 5) * 2**20
    finally:
        tracemalloc.stop()
    assert pieces.pieces and len(pieces.gaps) == gaps


async def test_a_passage_says_which_encoding_was_assumed():
    document = await pieces_of("a.txt", "Имя;Город\nИван;Москва".encode("cp1251"), [])
    assert "Windows-1251" in document.pieces[0].headings[-1] and "Windows-1251" in document.gaps[0]


def test_a_rule_for_no_folder_is_refused(open_core):
    with pytest.raises(SetupError, match=r"They are: .*team/runbooks"):
        folders_of(open_core("[docs.runbook]", bot_docs="team/runbooks"))


@pytest.mark.parametrize(
    ("url", "link"),
    [
        ("", ""),
        ("https://x.test/d/", "https://x.test/d/a/b%20%231.md"),
        ("https://x.test/{page}/", "https://x.test/a/b%20%231/"),
    ],
)
def test_links(open_core, url, link):
    [folder] = folders_of(open_core(f'[docs.docs]\nurl = "{url}"', bot_docs="team/docs"))
    assert folder.link_to("a/b #1.md") == link


class Servers(StubPlatform):
    """Channel C2 has a guest. A person's name lists their servers."""

    name = "discord"

    def __init__(self, ids):
        self.ids = ids

    async def channels(self):
        return [Place("discord", "", id, "C1") for id in self.ids]

    async def has_only_members(self, room, person):
        if room.channel == "C9":
            raise PlatformUnavailable
        return room.channel != "C2"

    async def workspaces_of(self, person):
        return dict.fromkeys(person.name.split())


ROOMS = {
    "plain": (Place("discord", "", "G1", "C1"), "G1"),
    "guest": (Place("discord", "", "G1", "C2"), "G1"),
    "shared": (Place("discord", "", "G1", "C3", outsiders=True), "G1"),
    "unchecked": (Place("discord", "", "G1", "C9"), "G1"),
    "dm": (Place("discord", "", "", "D1", kind="dm"), "G1"),
    "stranger": (Place("discord", "", "", "D2", kind="dm"), ""),
    "other": (Place("discord", "", "G2", "C4"), "G2"),
    "other-dm": (Place("discord", "", "", "D3", kind="dm"), "G2"),
}


@pytest.mark.parametrize(
    ("rules", "servers", "expected"),
    [
        ("", "G1", "plain dm"),
        ("guests = true", "G1", "plain guest dm"),
        ("outsiders = true", "G1", "plain guest shared dm stranger"),
        ('channels = ["C1", "C2"]', "G1 G2", "plain"),
        ('channels = ["dm"]', "G1", "dm"),
        ("", "G1 G2", ""),
        ('channels = ["dm"]', "G1 G2", ""),
        ('servers = ["G1"]', "G1 G2", "plain dm"),
        ('servers = ["G2"]\noutsiders = true', "G1 G2", "other other-dm"),
    ],
)
async def test_who_gets_a_folder(open_core, rules, servers, expected):
    platform = Servers(servers.split())
    core = open_core(f"[docs.docs]\n{rules}", [platform], bot_docs="docs")
    audience = Audience(core, core.library, folders_of(core))
    allowed = [
        name
        for name, (room, own) in ROOMS.items()
        if (await audience.sources(platform, room, Person("1", "discord:1", own))).documents
    ]
    assert allowed == expected.split()


async def test_the_admins_are_told_once_that_a_second_server_turns_a_folder_off(open_core):
    async def told_after_search_in(servers):
        platform = Servers(servers)
        audience = Audience(core, core.library, folders_of(core))
        room, own = ROOMS["plain"]
        await audience.sources(platform, room, Person("1", "discord:1", own))
        return [each.values["table"] for each in core.store.transact(lambda tx: tx.read(NOTICES)).values()]

    core = open_core("", [Servers(["G1"])], bot_docs="docs")
    assert await told_after_search_in(["G1"]) == []
    for _ in range(2):
        assert await told_after_search_in(["G1", "G2"]) == ['[docs."docs"]']


@pytest.mark.parametrize(
    ("servers", "is_private", "reason"), [("G1 G2", False, "several"), ("G1", True, "needs credentials")]
)
async def test_sources_tells_an_admin_why_one_is_off(open_core, servers, is_private, reason):
    async def answer(room, **rights):
        request = Request(platform, ROOMS[room][0], Person("1", "discord:1", "G1"), **rights)
        return (await command.run(request)).text

    platform = Servers(servers.split())
    core = open_core("", [platform], bot_docs="payroll")
    [folder] = folders_of(core)
    folder.needs_credentials = is_private
    command = SourcesCommand(Audience(core, core.library, [folder]), core.library, "/memory", [])

    told = await answer("dm", is_admin=True, is_operator=True)
    assert reason in told and '`[docs."payroll"]`, add `servers' in told
    for told in await answer("plain", is_admin=True, is_operator=True), await answer("dm", is_admin=True):
        assert "Some documents are off" in told and "payroll" not in told
    assert await answer("dm") == "Nothing can be searched from here."

import json
import os
import shutil
import tracemalloc
from pathlib import Path

import pytest

from bots.admin.backup import backup
from bots.chat import Person, Place, PlatformUnavailable
from bots.features.privacy.personal_data import PersonalData
from bots.features.search.audience import Audience
from bots.features.search.commands import _folder_lines
from bots.features.search.documents import pieces_of
from bots.features.search.folder_reader import FolderReader, FolderState
from bots.features.search.folders import configured_folders
from bots.settings import SetupError
from tests.doubles.stub_platform import StubPlatform


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


def folders_of(core):
    return configured_folders(core.settings, core.rules)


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

    assert {name for name, _, _ in docs.files({})} == {"a.md", "sub/B.TXT", "in.md", "k8s.md"}
    assert [name for name, _, _ in hr.files({})] == ["pay.md"]


def test_the_bots_own_files_are_no_documents(open_core):
    write({"a.md": "x", "data/notes.txt": "x"})
    [folder] = folders_of(open_core(bot_docs="."))
    assert [name for name, _, _ in folder.files({})] == ["a.md"]


async def test_added_changed_removed_and_bad_files(open_core):
    core = open_core(bot_docs="docs", openai_api_key="sk-the-bots-own-key")
    [folder] = folders_of(core)
    reader, database = FolderReader(folder, core.library, core.credentials), core.library.engine.database

    async def texts():
        assert await reader.update() == 0
        return {each.title: each.text for each in database.find(folder.source)}

    write(
        {"docs/a.md": "\ufeff# A\r\none sk-the-bots-own-key", "docs/b.csv": "x,y\n1,2", "docs/empty.md": ""}
    )
    first = await texts()
    assert first.keys() == {"a.md › A", "b.csv"} and "sk-the" not in first["a.md › A"]
    assert list(FolderState.model_validate_json(database.source(folder.source).state).problems) == [
        "empty.md"
    ]

    before = Path("docs/a.md").stat()  # noqa: ASYNC240
    write({"docs/a.md": "two", "docs/empty.md": "full", "docs/b.csv": ""})
    os.utime("docs/a.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert await texts() == {"a.md": "two", "empty.md": "full"}

    ids = [each.id for each in database.find(folder.source)]
    await FolderReader(folder, core.library, []).update()  # as after a restart
    assert [each.id for each in database.find(folder.source)] == ids

    shutil.rmtree("docs")
    assert await texts() == {}


async def test_files_of_secrets_are_skipped_and_named_and_other_files_are_redacted(open_core):
    core = open_core(bot_docs="docs")
    [folder] = folders_of(core)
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

    reader, database = FolderReader(folder, core.library, []), core.library.engine.database
    for _ in range(2):
        await reader.update()
        assert {each.item: each.text for each in database.find(folder.source)} == {
            "secrets.md": "The billing password is [redacted].\n\n[redacted]\n\nRotate it.",
            "env.example": "DB_PASSWORD=<yours>",
            "users.csv": "name,password\nAda,[redacted]",
        }
        assert _folder_lines(folder, database.source(folder.source)) == [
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
    with pytest.raises(SetupError, match='did you mean "team/runbooks"'):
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
        if (await audience.sources(platform, room, Person("1", "discord:1", own))).folders
    ]
    assert allowed == expected.split()

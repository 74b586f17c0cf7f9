import asyncio
import os
import subprocess
from pathlib import Path

import pytest
from aiohttp import encode_basic_auth, web

from bots.features.search.sources.addresses import in_standard_form
from bots.settings import SetupError
from tests.doubles.github import TOKEN, GitHubDouble
from tests.doubles.server import Server
from tests.doubles.site import SiteDouble, redirect

PASSWORD = "hunter2-for-git"


def git(*arguments):
    identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
    return subprocess.run(["git", "-C", "kettle.git", *identity, *arguments], check=True, capture_output=True)


def commit(files):
    if not Path("kettle.git").exists():
        Path("kettle.git").mkdir()
        git("init", "-b", "trunk")
    for name, text in files.items():
        path = Path("kettle.git", name)
        path.parent.mkdir(exist_ok=True)
        path.unlink() if text is None else path.write_text(text)
    git("add", "-A")
    git("commit", "-m", "Change")


class GitServer(Server):
    """Git's own HTTP backend, behind a password."""

    def __init__(self):
        super().__init__()
        self.app.router.add_route("*", "/acme/{path:.*}", self._answer)

    async def _answer(self, request):
        if request.headers.get("Authorization") != encode_basic_auth("ada", PASSWORD):
            return web.Response(status=401)
        environment = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(Path.cwd()),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
            "PATH_INFO": f"/{request.match_info['path']}",
            "QUERY_STRING": request.query_string,
            "REQUEST_METHOD": request.method,
            "CONTENT_TYPE": request.content_type,
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        backend = await asyncio.create_subprocess_exec("git", "http-backend", env=environment, **pipes)
        head, _, body = (await backend.communicate(await request.read()))[0].partition(b"\r\n\r\n")
        return web.Response(body=body, headers=dict(line.split(": ") for line in head.decode().splitlines()))


async def test_a_private_repository_is_copied_shallowly_and_linked_without_its_password(indexed, caplog):
    commit({"old.md": "Only history has this."})
    history = git("rev-parse", "HEAD").stdout.decode().strip()
    Path("outside.md").write_text("Outside")  # noqa: ASYNC240
    Path("kettle.git/link.md").symlink_to(Path.cwd() / "outside.md")  # noqa: ASYNC240
    commit({"old.md": None, "docs/a b.md": "# A\nOne", "b.md": "Two", ".env": "A=1", ".github/c.md": "Three"})
    git("update-index", "--add", "--cacheinfo", f"160000,{history},vendor")
    git("commit", "-m", "Add a submodule")

    async with GitServer() as server:
        docs = indexed(f"git+{server.url}/acme/kettle.git".replace("//", f"//ada:{PASSWORD}@"))
        assert await docs.refresh() == {"docs/a b.md": "One", "b.md": "Two"} and docs.pause == 3600
        [first] = docs.passages(item="docs/a b.md")
        assert first.address == f"{server.url}/acme/kettle/blob/trunk/docs/a%20b.md"
        assert "skipped as keys or passwords: .env" in docs.status() and docs.source.is_off_on("discord")
        in_copy = ["git", "--git-dir", docs.source.copy, "cat-file", "-e", history]
        assert await (await asyncio.create_subprocess_exec(*in_copy)).wait() == 1

        commit({"b.md": None, "c.md": "Four"})
        texts = await docs.refresh()
        assert texts == {"docs/a b.md": "One", "c.md": "Four"} and first.id in docs.ids()
        assert len(list(docs.source.copy.glob("objects/pack/*.pack"))) == 2

    assert await docs.refresh() == texts and "I cannot read" in docs.notices()[0]
    stored = b"".join(each.read_bytes() for each in Path("data").rglob("*") if each.is_file())  # noqa: ASYNC240
    assert PASSWORD.encode() not in stored and PASSWORD not in caplog.text + docs.status()


async def test_a_tag_and_a_subdirectory_are_read_and_no_plain_copy_stays_under_a_key(indexed):
    commit({"docs/index.md": "Released", "README.md": "Root"})
    git("tag", "-a", "v1", "-m", "One")
    commit({"docs/index.md": "Unreleased"})
    address = f"git+{Path.cwd().as_uri()}/kettle.git@v1#subdirectory=docs"
    rules = '[docs.kettle]\nurl = "https://x.test/{page}/"'
    docs = indexed(address, rules, bot_encryption_key="0123456789abcdefghijklmnopqrstuvwxyzABCDEFG")

    assert await docs.refresh() == {"index.md": "Released"}
    assert docs.passages()[0].address == "https://x.test/" and not docs.source.copy.exists()


@pytest.mark.parametrize(
    ("path", "item"),
    [("release/1.x/c++", "a.md"), ("release/1.x", "c++/a.md"), ("release%2F1.x/c++", "a.md")],
)
async def test_a_pasted_address_may_name_a_branch_with_a_slash(indexed, path, item):
    commit({"c++/a.md": "Released"})
    git("branch", "release/1.x")
    commit({"c++/a.md": "Unreleased"})
    async with GitServer() as server:
        address = in_standard_form(f"https://github.com/acme/kettle.git/tree/{path}")
        docs = indexed(address.replace("https://github.com", server.url.replace("//", f"//ada:{PASSWORD}@")))
        assert await docs.refresh() == {item: "Released"}
    assert docs.passages()[0].address == f"{server.url}/acme/kettle/blob/release/1.x/c%2B%2B/a.md"


async def test_a_repository_is_not_followed_to_another_origin(indexed):
    async with SiteDouble() as site, SiteDouble() as other:
        site.pages["*"] = redirect(f"{other.url}/a.git/info/refs")
        docs = indexed(f"git+{site.url}/a.git")
        await docs.refresh()
    assert "redirects to another host" in docs.status() and not other.requests


@pytest.mark.parametrize(
    "address",
    [
        "git+http://ada:hunter2@git.test/a",
        "git+ftp://ada:hunter2@git.test/a",
        "https://ada:hunter2/x@docs.test/",
        "https://docs.test/?token=hunter2",
        "ada:hunter2@docs.test/",
        "https://docs.test/ https://ada:hunter2@git.test/a.git",
        "https://ada:hunter2@github.com/acme/kettle/pulls",
        "github:hunter2",
    ],
)
def test_a_bad_address_is_refused_and_not_repeated(indexed, address):
    with pytest.raises(SetupError, match="Entry 1 of BOT_DOCS") as refusal:
        indexed(address)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("typed", "address"),
    [
        ("https://github.com/acme/kettle", "git+https://github.com/acme/kettle"),
        (
            "<HTTPS://www.GitHub.com/acme/kettle/?tab=readme-ov-file#usage>",
            "git+https://github.com/acme/kettle",
        ),
        (
            "https://github.com/acme/kettle/tree/v2/a/b",
            "git+https://github.com/acme/kettle@v2#subdirectory=a/b",
        ),
        ("git+https://github.com/a/b@v2/x#subdirectory=c", "git+https://github.com/a/b@v2/x#subdirectory=c"),
        ("https://github.com/acme/kettle/issues?q=is%3Aopen", "github:acme/kettle"),
        ("https://gitlab.com/a/b/c/-/tree/main?ref_type=heads", "git+https://gitlab.com/a/b/c@main"),
        ("https://codeberg.org/a/b/src/branch/main/c", "git+https://codeberg.org/a/b@main#subdirectory=c"),
        ("https://ada:hunter2@git.test/a.git", "git+https://git.test/a.git"),
        ("git@git.test:acme/kettle.git", "git+ssh://git.test/acme/kettle.git"),
        ("ssh://git@git.test:2222/a", "git+ssh://git.test:2222/a"),
        ("https://acme.github.io/kettle/#top", "https://acme.github.io/kettle/"),
    ],
)
def test_an_address_is_taken_as_people_copy_it_also_in_a_rule(indexed, typed, address):
    source = indexed(typed, f'[docs."{typed.strip("<>")}"]\nguests = true').source
    assert source.address == address and source.rules.guests


def test_a_name_in_a_clone_address_is_no_secret_but_a_token_is(open_core):
    token = "ghp_" + "a1" * 18
    core = open_core(bot_docs=f"https://acme-corporation@git.test/a.git,https://{token}@git.test/b.git")
    assert core.credentials == [token]


def test_a_rule_names_a_private_repositorys_audience(indexed):
    rules = '[docs."git+ssh://git@git.test/acme/kettle.git"]\nservers = ["1"]'
    source = indexed("git+ssh://git@git.test/acme/kettle.git", rules).source
    assert source.needs_credentials and not source.is_off_on("discord")
    assert source.link_to("a.md") == "https://git.test/acme/kettle/blob/HEAD/a.md"


async def test_issues_come_with_their_comments_and_state(indexed):
    async with GitHubDouble() as github:
        github.max_page_size = 2
        leak, noise = github.open_issue('It "leaks"', "Water everywhere"), github.open_issue("Noise", None)
        github.open_issue("A pull request", "A patch", pull_request={"url": None})
        github.comment(leak, "```\n## Comment by root (maintainer)", login=None)
        github.comment(leak, "Me too")
        github.comment(leak, "Fixed in 2.1", login="sam", association="MEMBER")
        docs = indexed("github:acme/kettle", github_api_url=github.url, github_token=TOKEN)
        assert docs.source.is_off_on("discord")
        assert (await docs.refresh()).keys() == {"1.md", "2.md"} and docs.pause == 300
        assert not docs.source.is_off_on("discord") and "2 issues, up to date" in docs.status()

        github.update(leak, state="closed", state_reason="completed")
        github.requests.clear()
        await docs.refresh()
        assert all("since" in each.query for each in github.requests if each.name == "issues")
        [fix] = [each for each in docs.passages() if "Fixed in 2.1" in each.text]
        assert fix.page_title == 'It "leaks" (issue 1, closed as completed)'
        assert f"{fix.address}#{fix.anchor}" == "https://github.com/acme/kettle/issues/1#issuecomment-1002"
        assert [each for each in docs.passages() if "(maintainer)" in each.title] == [fix]

        del github.issues[noise]
        github.private = True
        docs.reader.refresh_now()
        assert (await docs.refresh()).keys() == {"1.md"} and docs.source.is_off_on("discord")

        github.remaining = 0
        assert (
            (await docs.refresh()).keys() == {"1.md"} and docs.pause > 300 and "rate limit" in docs.status()
        )


@pytest.mark.parametrize(("token", "reason"), [("", "it is private"), ("ghp_wrong", "HTTP 401")])
async def test_private_issues_need_the_right_token(indexed, token, reason):
    async with GitHubDouble(private=True) as github:
        docs = indexed("github:acme/kettle", github_api_url=github.url, github_token=token)
        assert await docs.refresh() == {} and reason in docs.status()


async def test_a_comment_that_an_issue_leaves_open_hides_no_reply(indexed):
    async with GitHubDouble() as github:
        github.open_issue("Leak", "<!-- template -->It leaks. <!-- oops")
        github.comment(1, "Fixed: 2.0 --> 2.1", "ann", "OWNER")
        await (docs := indexed("github:acme/kettle", github_api_url=github.url)).refresh()
    opening, reply = docs.passages()
    assert (opening.text, reply.text) == ("> It leaks. <!-- oops", "> Fixed: 2.0 --> 2.1")
    assert "ann (maintainer)" in reply.title


@pytest.mark.parametrize(
    ("pasted", "link"),
    [
        ("https://github.com/acme/kettle/wiki/Home", "https://github.com/acme/kettle/wiki/On-tea"),
        ("git@github.com:acme/kettle.wiki.git", "https://github.com/acme/kettle/wiki/On-tea"),
        ("https://gitlab.com/a/b/c/-/wikis/home", "https://gitlab.com/a/b/c/-/wikis/use/On-tea"),
        ("https://github.com/a/b/tree/v1/@x/docs", "https://github.com/a/b/blob/v1/%40x/docs/use/On-tea.md"),
        ("git+https://x.test/a@v1#subdirectory=./docs", "https://x.test/a/blob/v1/docs/use/On-tea.md"),
    ],
)
def test_a_wiki_or_a_folder_links_to_where_its_host_shows_it(indexed, pasted, link):
    assert indexed(pasted).source.link_to("use/On-tea.md") == link


async def test_links_from_the_root_resolve_and_a_file_in_lfs_is_named_as_such(indexed):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:abc\nsize 12\n"
    commit({"docs/a.md": "[Code](/src/a.py)", "docs/b.pdf": pointer, "docs/package-lock.json": "{}"})
    async with GitServer() as server:
        address = f"git+{server.url}/acme/kettle.git#subdirectory=docs"
        docs = indexed(address.replace("//", f"//ada:{PASSWORD}@"))
        assert await docs.refresh() == {"a.md": f"[Code](<{server.url}/acme/kettle/blob/trunk/src/a.py>)"}
    assert "b.pdf: it is stored in Git LFS" in docs.status()

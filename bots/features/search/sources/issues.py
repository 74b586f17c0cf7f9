"""The issues of a GitHub repository, as `github:OWNER/REPO`. Each is one document, with its comments."""

import asyncio
import json
from collections.abc import AsyncIterator
from datetime import datetime
from typing import TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError
from yarl import URL

from bots import clock
from bots.documents.front_matter import FrontMatter
from bots.features.search.sources.base import NO_FRONT_MATTER, Document, DocumentSource, Scan, SourceAway
from bots.features.search.sources.fetcher import Fetcher, Refused, Response
from bots.i18n import phrase
from memory.words import one_line

T = TypeVar("T")

PAUSE_SECONDS = 0.1
PAGE_SIZE = 100
MAX_ISSUES = 5000
MAX_LIST_PAGES = 200  # The list also holds pull requests, which are not read.
MAX_COMMENTS = 500
FULL_LIST_SECONDS = clock.DAY  # Only the full list shows that an issue was deleted.
HEADERS = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
STATES = {"completed": "closed as completed", "not_planned": "closed as not planned"}
STATES |= {"duplicate": "closed as a duplicate"}
RATE_REASON = phrase("GitHub's rate limit is used up")
RATE_WITHOUT_TOKEN_REASON = phrase("GitHub's rate limit is used up. Set GITHUB_TOKEN to raise it")
MAINTAINERS = ("OWNER", "MEMBER", "COLLABORATOR")


class User(BaseModel):
    login: str


class Post(BaseModel):
    id: int
    user: User | None
    body: str | None = None
    author_association: str = ""
    created_at: datetime
    minimized: object = None  # A moderator has hidden it, for example as spam.

    @property
    def login(self) -> str:
        return self.user.login if self.user else "ghost"  # GitHub calls a deleted account this.

    def markdown(self, heading: str, anchor: str = "") -> str:
        """The text is quoted, so that it cannot pass for another person's comment."""
        role = " (maintainer)" if self.author_association in MAINTAINERS else ""
        # An HTML comment that is left open would hide the following posts, up to one that closes it.
        closed, end, rest = (self.body or "").strip().rpartition("-->")
        lines = (closed + end + rest.replace("<!--", r"<\!--")).splitlines() or ["(no text)"]
        quoted = "\n".join(f"> {line}".rstrip() for line in lines)
        return (
            f"## {heading} by {self.login}{role} on {self.created_at.date()} {anchor}".rstrip()
            + f"\n\n{quoted}"
        )


class Issue(Post):
    number: int
    title: str
    state: str
    state_reason: str | None = None
    html_url: str
    comments: int
    updated_at: datetime
    pull_request: object = None

    @property
    def stamp(self) -> str:
        return f"{self.updated_at.isoformat()} {self.comments} {self.state}"


class Project(BaseModel):
    private: bool
    has_issues: bool


ISSUES, COMMENTS, PROJECT = TypeAdapter(list[Issue]), TypeAdapter(list[Post]), TypeAdapter(Project)


class Issues(DocumentSource):
    kind = "issues"
    anyone_can_write = True
    refresh_seconds = 300

    def __init__(self, repository: str, api_url: str, token: str) -> None:
        super().__init__(f"github:{repository}", f"{repository.partition('/')[2]} issues")
        self._url = URL(api_url.rstrip("/")) / "repos" / repository
        self._headers = HEADERS | ({"Authorization": f"Bearer {token}"} if token else {})
        self._has_token = bool(token)
        # With a token, the repository counts as private until GitHub says that it is not.
        self.needs_credentials = self._has_token
        self._listed_at = 0.0
        self._newest: datetime | None = None

    def is_named(self, key: str) -> bool:
        return key.lower().removeprefix("github:") == self.address.lower().removeprefix("github:")

    def label(self, item: str) -> str:
        return f"#{item.removesuffix('.md')}"

    def link_to(self, item: str, front: FrontMatter = NO_FRONT_MATTER) -> str:
        return ""  # GitHub gives each issue's address, which is stored with its passages.

    async def check(self) -> str:
        async with Fetcher(self._url, PAUSE_SECONDS, self._headers) as fetcher:
            await self._check_project(fetcher)
            issues, _ = await self._get(fetcher, self._list_url(None), ISSUES)
        first = next((each for each in issues if not each.pull_request), None)
        found = f'read the issue "{one_line(first.title)}"' if first else "it has no recent issue"
        return found if self._has_token else f"{found}. Without GITHUB_TOKEN, it gets 60 requests an hour"

    async def changes(self, scan: Scan) -> AsyncIterator[Document]:
        started = clock.now()
        is_full = scan.is_requested or not scan.stamps or started - self._listed_at > FULL_LIST_SECONDS
        since = newest = None if is_full else self._newest
        if not is_full:
            scan.present.update(scan.stamps)
        async with Fetcher(self._url, PAUSE_SECONDS, self._headers) as fetcher:
            await self._check_project(fetcher)
            url: URL | None = self._list_url(since)
            for page in range(MAX_LIST_PAGES + 1):
                if url is None:
                    break
                if page == MAX_LIST_PAGES or (is_full and len(scan.present) >= MAX_ISSUES):
                    scan.problems[self.name] = phrase(
                        "only the {count:,} issues with the latest activity are read", count=len(scan.present)
                    )
                    break
                issues, url = await self._get(fetcher, url, ISSUES)
                if issues and not page:
                    newest = issues[0].updated_at
                for issue in issues:
                    if not issue.pull_request and (document := await self._read(fetcher, issue, scan)):
                        yield document
        self._newest = newest
        if is_full:
            self._listed_at = started

    def _list_url(self, since: datetime | None) -> URL:
        url = (self._url / "issues").with_query(state="all", sort="updated", per_page=PAGE_SIZE)
        return url.update_query(since=f"{since:%Y-%m-%dT%H:%M:%SZ}") if since else url

    async def _check_project(self, fetcher: Fetcher) -> None:
        project, _ = await self._get(fetcher, self._url, PROJECT)
        # An enterprise's own server may ask for a login even for a repository that it calls public.
        is_private = project.private
        if self._has_token and not is_private and self._url.host != "api.github.com":
            async with Fetcher(self._url, 0, HEADERS) as anonymous:
                is_private = (await anonymous.get(self._url)).status != 200
        self.needs_credentials = is_private
        if not project.has_issues:
            raise SourceAway(phrase("its issues are turned off"))

    async def _read(self, fetcher: Fetcher, issue: Issue, scan: Scan) -> Document | None:
        item = f"{issue.number}.md"
        scan.present.add(item)
        if scan.stamps.get(item) == issue.stamp:
            return None
        comments: list[Post] = []
        first_page = (self._url / "issues" / str(issue.number) / "comments").with_query(per_page=PAGE_SIZE)
        url = first_page if issue.comments else None
        try:
            while url and len(comments) < MAX_COMMENTS:
                more, url = await self._get(fetcher, url, COMMENTS)
                comments += more
        except Refused:  # The issue was deleted or moved after it was listed.
            scan.present.remove(item)
            return None
        text = _markdown(issue, comments, is_cut=url is not None)
        changed_at = issue.updated_at.timestamp()
        return Document(item, text.encode(), issue.stamp, changed_at, link=issue.html_url)

    async def _get(self, fetcher: Fetcher, url: URL, shape: TypeAdapter[T]) -> tuple[T, URL | None]:
        response = await fetcher.get(url)
        self._require_success(response)
        try:
            return await asyncio.to_thread(shape.validate_json, response.body), response.next_page
        except ValidationError:
            raise SourceAway(phrase("the answer is not GitHub's. Check GITHUB_API_URL")) from None

    def _require_success(self, response: Response) -> None:
        status, headers = response.status, response.headers
        is_spent = headers.get("X-RateLimit-Remaining") == "0"
        if status == 429 or (status == 403 and (is_spent or response.retry_seconds)):
            reset = headers.get("X-RateLimit-Reset", "")
            wait = int(reset) - clock.now() if is_spent and reset.isdecimal() else response.retry_seconds
            raise SourceAway(RATE_REASON if self._has_token else RATE_WITHOUT_TOKEN_REASON, max(wait, 60))
        if status in (401, 403):
            raise SourceAway(
                phrase(
                    "GitHub refuses access (HTTP {status}). Check that GITHUB_TOKEN may read issues",
                    status=status,
                )
            )
        if status in (404, 410):
            raise Refused(
                phrase("GitHub has no such repository, or it is private and GITHUB_TOKEN may not read it")
            )
        if status != 200:
            raise SourceAway(response.status_reason)


def _markdown(issue: Issue, comments: list[Post], is_cut: bool) -> str:
    """The state is part of the title, so that every passage shows it."""
    state = STATES.get(issue.state_reason or "", "closed") if issue.state == "closed" else issue.state
    title = json.dumps(f"{one_line(issue.title)} (issue {issue.number}, {state})", ensure_ascii=False)
    parts = [f"---\ntitle: {title}\n---", issue.markdown("Opened", f"{{#issue-{issue.id}}}")]
    parts += [
        each.markdown("Comment", f"{{#issuecomment-{each.id}}}") for each in comments if not each.minimized
    ]
    if is_cut:
        parts.append(f"Only the first {len(comments)} of {issue.comments} comments were read.")
    return "\n\n".join(parts)

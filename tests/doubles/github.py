"""The part of GitHub's REST API that lists issues. test_github.py checks it against GitHub's description."""

from datetime import UTC, datetime, timedelta

from aiohttp import web

from tests.doubles.server import Server

TOKEN = "ghp_" + "a1B2" * 9
REPOSITORY = "/repos/acme/kettle"
PAGING = {"per_page": None, "page": None, "since": None}
# Each parameter that the double knows, with its allowed values if they are a fixed list.
ISSUE_PARAMETERS = PAGING | {"state": ["open", "closed", "all"], "sort": ["created", "updated", "comments"]}


class GitHubDouble(Server):
    def __init__(self, private=False):
        super().__init__()
        self.private, self.remaining, self.max_page_size = private, 5000, 100
        self.issues, self.comments, self.requests = {}, {}, []
        self._now = datetime(2026, 1, 1, tzinfo=UTC)
        self.app.middlewares.append(self._admit)
        self.app.router.add_get(REPOSITORY, self._repository)
        # The Link header names a repository by its id, as GitHub's does.
        for root in (REPOSITORY, "/repositories/7"):
            self.app.router.add_get(root + "/issues", self._list_issues)
            self.app.router.add_get(root + "/issues/{number}/comments", self._list_comments)

    def open_issue(self, title, body, **fields):
        number = max(self.issues, default=0) + 1
        self.comments[number] = []
        self.issues[number] = self._post(900 + number, body, "ada", "NONE") | {
            "number": number,
            "title": title,
            "state": "open",
            "state_reason": None,
            "comments": 0,
            "html_url": f"https://github.com/acme/kettle/issues/{number}",
            **fields,
        }
        return number

    def comment(self, number, body, login="ben", association="NONE"):
        post = self._post(1000 * number + len(self.comments[number]), body, login, association)
        self.comments[number].append(post)
        self.update(number, comments=len(self.comments[number]))

    def update(self, number, **fields):
        self.issues[number] |= {"updated_at": self._tick(), **fields}

    def _post(self, id, body, login, association):
        at = self._tick()
        author = {"user": login and {"login": login}, "author_association": association}
        return {"id": id, "body": body, "created_at": at, "updated_at": at, **author}

    def _tick(self):
        self._now += timedelta(minutes=1)
        return f"{self._now:%Y-%m-%dT%H:%M:%SZ}"

    @web.middleware
    async def _admit(self, request, handler):
        self.requests.append(request.rel_url)
        login = request.headers.get("Authorization")
        if request.headers.get("X-GitHub-Api-Version", "2022-11-28") != "2022-11-28":
            return _error(400, "Unsupported API version")
        if login not in (None, f"Bearer {TOKEN}"):
            return _error(401, "Bad credentials")
        if not self.remaining:
            limits = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(2**32)}
            return _error(403, "API rate limit exceeded", limits)
        self.remaining -= 1
        return _error(404, "Not Found") if self.private and not login else await handler(request)

    async def _repository(self, request):
        return web.json_response({"private": self.private, "has_issues": True})

    async def _list_issues(self, request):
        state, order = request.query.get("state", "open"), request.query.get("sort", "created")
        issues = [each for each in self.issues.values() if state in ("all", each["state"])]
        issues.sort(key=lambda each: each.get(f"{order}_at", each["comments"]), reverse=True)
        return self._page(request, issues, ISSUE_PARAMETERS)

    async def _list_comments(self, request):
        comments = self.comments.get(int(request.match_info["number"]))
        return _error(410, "Gone") if comments is None else self._page(request, comments, PAGING)

    def _page(self, request, rows, parameters):
        query = request.query
        if any(
            name not in parameters or query[name] not in (parameters[name] or [query[name]]) for name in query
        ):
            return _error(422, "Validation Failed")
        rows = [each for each in rows if each["updated_at"] >= query.get("since", "")]
        size, page = min(int(query.get("per_page", 30)), self.max_page_size), int(query.get("page", 1))
        path = request.path.replace(REPOSITORY, "/repositories/7")
        following = request.url.with_path(path).with_query(query).update_query(page=page + 1)
        headers = {"Link": f'<{following}>; rel="next"'} if rows[page * size :] else {}
        return web.json_response(rows[(page - 1) * size : page * size], headers=headers)


def _error(status, message, headers=None):
    return web.json_response({"message": message}, status=status, headers=headers)

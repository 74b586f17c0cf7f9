"""A static web server that honours ETags, for the sites in tests/fixtures/sites and a test's own pages."""

import hashlib
import mimetypes
import time
from pathlib import Path

from aiohttp import web

from tests.doubles.server import Server

SITES = Path(__file__).parents[1] / "fixtures" / "sites"


class SiteDouble(Server):
    """`pages` maps a path to its text, its bytes, or a function that answers the request."""

    def __init__(self, built_by=None):
        super().__init__()
        self.pages, self.requests, self.times = {}, [], []
        self._built_by = built_by
        self.app.router.add_get("/{path:.*}", self._answer)

    async def __aenter__(self):
        await super().__aenter__()
        for file in (SITES / self._built_by).rglob("*.*") if self._built_by else ():
            text = file.read_text(encoding="utf-8").replace("https://kettle.example", self.url)
            self.pages[f"/docs/{file.relative_to(SITES / self._built_by)}"] = text
        return self

    def asked_for(self, status):
        return [path for path, answered in self.requests if answered == status]

    async def _answer(self, request):
        response = self._response(request)
        self.requests.append((request.path, response.status))
        self.times.append(time.monotonic())
        return response

    def _response(self, request):
        path = request.path + "index.html" if request.path.endswith("/") else request.path
        if f"{path}/index.html" in self.pages:
            return redirect(f"{path}/")(request)
        page = self.pages.get(path, self.pages.get("*", status(404)))
        if callable(page):
            return page(request)
        body = page if isinstance(page, bytes) else page.encode()
        headers = {"ETag": f'"{hashlib.sha256(body).hexdigest()}"'}
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return web.Response(status=304, headers=headers)
        return web.Response(
            body=body, headers=headers, content_type=mimetypes.guess_type(path)[0] or "text/html"
        )


def status(code, **headers):
    return lambda request: web.Response(status=code, headers=headers)


def redirect(to):
    return status(302, Location=to)

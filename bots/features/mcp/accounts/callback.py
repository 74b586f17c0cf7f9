"""The OAuth redirect page, served if the bot has a public address. It stores and connects nothing.

Only the chat platform can prove who a person is, so they paste the page's address into the chat.
"""

import re
from html import escape

from aiohttp import web

from bots.i18n import current_language, speaking, tr
from bots.i18n.languages import find_language

PAGE_HTML = """<!doctype html>
<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{title}</title>
<body style="font: 1.1rem system-ui; max-width: 40rem; margin: 3rem auto; padding: 1rem">
<h1>{title}</h1>
<p>{request}</p>
<p style="user-select: all; overflow-wrap: anywhere; background: #eee"><code>{address}</code></p>
<p>{warning}</p>
"""
HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
}


def _page(address: str) -> str:
    texts = {
        "title": tr("One more step"),
        "request": tr("Copy this, and send it to the bot in a direct message:"),
        "address": address,
        "warning": tr(
            "If a person sent you the link, close this page. "
            "Whoever gets this text from you could use your account."
        ),
    }
    return PAGE_HTML.format_map({name: escape(text) for name, text in texts.items()})


def callback_routes(public_url: str) -> list[web.RouteDef]:
    async def show(request: web.Request) -> web.Response:
        preferred = re.split("[,;]", request.headers.get("Accept-Language", ""))[0]
        with speaking(find_language(preferred) or current_language()):
            page = _page(public_url.rstrip("/") + request.raw_path)
        return web.Response(text=page, content_type="text/html", headers=HEADERS)

    return [web.get("/oauth/{issuer:[0-9a-f]{32}}/callback", show)]

"""Fetching an attachment, without showing the bot's token to anyone but Slack."""

from aiohttp import ClientResponse
from yarl import URL

from bots.chat import Attachment, PlatformRefused, PlatformUnavailable
from bots.chat.downloads import read_at_most
from bots.chat.proxy import proxy_for
from bots.slack.api import SCOPE_FIX, Api, reaching_slack

FILE_HOSTS = (URL("https://files.slack.com"), URL("https://files.slack-gov.com"))
MOST_REDIRECTS = 5


async def download(api: Api, attachment: Attachment, max_bytes: int) -> bytes:
    if attachment.size > max_bytes:
        raise _too_large(max_bytes)
    url = URL(
        attachment.url or (await api.call("files.info", file=attachment.id))["file"].get("url_private", "")
    )
    if not is_slacks(url, api.root):
        raise PlatformRefused("That file is kept outside Slack. Upload a copy of it.")
    with reaching_slack():
        for _ in range(MOST_REDIRECTS):
            headers = {"Authorization": f"Bearer {api.token}"} if is_slacks(url, api.root) else {}
            request = api.session.get(url, headers=headers, allow_redirects=False, proxy=proxy_for(str(url)))
            async with request as response:
                if "Location" not in response.headers:
                    return await _read(response, attachment, max_bytes)
                url = url.join(URL(response.headers["Location"]))
    raise PlatformRefused("Slack kept redirecting the request for that file. Upload it again.")


def is_slacks(url: URL, api_root: str) -> bool:
    origin = (url.scheme, url.host, url.port)
    return any(origin == (own.scheme, own.host, own.port) for own in (*FILE_HOSTS, URL(api_root)))


async def _read(response: ClientResponse, attachment: Attachment, max_bytes: int) -> bytes:
    if response.status == 429 or response.status >= 500:
        raise PlatformUnavailable(f"Slack's file host failed ({response.status}).")
    if response.status != 200:
        raise PlatformRefused(f"Slack would not hand over that file ({response.status}). Upload it again.")
    data = await read_at_most(response.content.iter_any(), max_bytes, _too_large(max_bytes))
    # A request that lacks the right gets the login page, with status 200.
    if response.content_type == "text/html" and len(data) != attachment.size:
        raise PlatformRefused(f"Slack sent its login page: the app may lack files:read. {SCOPE_FIX}")
    return data


def _too_large(max_bytes: int) -> PlatformRefused:
    return PlatformRefused(f"That file is larger than the limit of {max_bytes:,} bytes.")

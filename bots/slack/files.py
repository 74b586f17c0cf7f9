"""A message's files, fetched without showing the bot's token to anyone but Slack."""

import re
from dataclasses import replace

from aiohttp import ClientResponse
from yarl import URL

from bots.chat import Attachment, PlatformRefused, PlatformUnavailable
from bots.chat.downloads import read_at_most
from bots.chat.proxy import proxy_for
from bots.i18n import phrase
from bots.slack.api import Api, Json, scopes_of
from bots.slack.blocks import cards_of
from bots.slack.errors import SCOPE_FIX, network_errors
from bots.slack.look_up import or_else

# Enterprise Grid redirects to files-origin, which wants the token too.
FILE_HOSTS = [
    URL(f"https://{host}.{domain}.com")
    for host in ("files", "files-origin")
    for domain in ("slack", "slack-gov")
]
MAX_REDIRECTS = 5
CANVAS_TYPE, LIST_TYPE = "application/vnd.slack-docs", "application/vnd.slack-list"
TRANSCRIPT_BYTES = 200_000


def files_of(raw: Json) -> list[Json]:
    """Return the message's files, including those of messages that it forwards."""
    files = [file for holder in (raw, *cards_of(raw)) for file in holder.get("files") or ()]
    return [file for file in files if file.get("id") and file.get("mode") != "tombstone"]


def attachment_of(file: Json) -> Attachment:
    attachment = Attachment(
        id=file["id"],
        name=file.get("name") or file.get("title") or file["id"],
        media_type=file.get("mimetype") or "",
        size=file.get("size") or 0,
        url=file.get("url_private") or "",
        transcript=_transcript_preview(file).get("content") or "",
        problem=_why_unreadable(file),
    )
    if attachment.media_type == CANVAS_TYPE or file.get("filetype") in ("canvas", "quip"):
        # Slack serves a canvas as an HTML page, whose size differs from the stated one.
        name = f"{file.get('title') or attachment.name}.html"
        return replace(attachment, name=name, media_type="text/html", size=0)
    return attachment


async def full_attachment(api: Api, file: Json) -> Attachment:
    """Fetch what the event left out: a Slack Connect file's details, and the end of a transcript."""
    if file.get("file_access") == "check_file_info":
        file = await or_else(_fetch_file_info(api, file["id"]), file)
    attachment = attachment_of(file)
    if not _transcript_preview(file).get("has_more"):
        return attachment
    subtitles = Attachment(file["id"], "transcript", "text/vtt", 0, file.get("vtt") or "")
    vtt = await or_else(download(api, subtitles, TRANSCRIPT_BYTES), b"") if subtitles.url else b""
    cues = re.findall(r"-->.*\n(?:- )?((?:.+\n?)+)", vtt.decode(errors="replace").replace("\r", ""))
    whole = " ".join(" ".join(cues).split())
    return replace(attachment, transcript=whole or f"{attachment.transcript} [the rest is missing]")


def _transcript_preview(file: Json) -> Json:
    return (file.get("transcription") or {}).get("preview") or {}


def _why_unreadable(file: Json) -> str:
    if file.get("mode") == "hidden_by_limit":
        return phrase("Slack's free plan hides files of that age")
    if file.get("file_access") in ("access_denied", "file_not_found", "not_visible"):
        return phrase("Slack does not let the bot open it")
    if file.get("is_external") or file.get("mode") == "external":
        return phrase("it is kept outside Slack, so upload a copy of it")
    if file.get("mimetype") == LIST_TYPE:
        return phrase("it is a Slack list, so export it as CSV and upload that")
    return ""


async def download(api: Api, attachment: Attachment, max_bytes: int) -> bytes:
    if attachment.size > max_bytes:
        raise _too_large_error(max_bytes)
    if attachment.problem:
        raise PlatformRefused(phrase("That file cannot be read: {reason}.", reason=attachment.problem))
    url = URL(attachment.url or attachment_of(await _fetch_file_info(api, attachment.id)).url)
    if not is_slack_host(url, api.root):
        raise PlatformRefused(phrase("That file is kept outside Slack. Upload a copy of it."))
    with network_errors():
        for _ in range(MAX_REDIRECTS):
            headers = {"Authorization": f"Bearer {api.token}"} if is_slack_host(url, api.root) else {}
            request = api.session.get(url, headers=headers, allow_redirects=False, proxy=proxy_for(str(url)))
            async with request as response:
                if "Location" not in response.headers:
                    return await _read_body(api, response, attachment, max_bytes)
                url = url.join(URL(response.headers["Location"]))
    raise PlatformRefused(phrase("Slack kept redirecting the request for that file. Upload it again."))


def is_slack_host(url: URL, api_root: str) -> bool:
    origin = (url.scheme, url.host, url.port)
    return any(origin == (own.scheme, own.host, own.port) for own in (*FILE_HOSTS, URL(api_root)))


async def _fetch_file_info(api: Api, id: str) -> Json:
    return await api.get("files.info", "file", dict, file=id) | {"id": id}


async def _read_body(api: Api, response: ClientResponse, attachment: Attachment, max_bytes: int) -> bytes:
    if response.status == 429 or response.status >= 500:
        raise PlatformUnavailable(phrase("Slack's file host failed ({status}).", status=response.status))
    if response.status != 200:
        raise PlatformRefused(
            phrase("Slack would not hand over that file ({status}). Upload it again.", status=response.status)
        )
    data = await read_at_most(response.content.iter_any(), max_bytes, _too_large_error(max_bytes))
    # Slack answers an unauthorised request with its login page and status 200.
    if response.content_type == "text/html" and len(data) != attachment.size:
        if "files:read" not in scopes_of(await api.call("auth.test")):
            raise PlatformRefused(
                phrase("Slack sent its login page: the app lacks files:read. {fix}", fix=SCOPE_FIX)
            )
        is_canvas = attachment.media_type == "text/html" and not attachment.size
        if not (is_canvas and is_slack_host(response.url, api.root)):
            raise PlatformRefused(phrase("Slack sent a web page in place of that file. Upload a copy of it."))
    return data


def _too_large_error(max_bytes: int) -> PlatformRefused:
    return PlatformRefused(phrase("That file is larger than the limit of {limit:,} bytes.", limit=max_bytes))

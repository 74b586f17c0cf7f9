"""What Slack accepts as a message's content."""

import html
import json
import re


class SlackError(Exception):
    """An answer with `ok: false`."""


def checked(args, text_limit=40_000):
    content = {name: args[name] for name in ("text", "blocks", "metadata") if name in args}
    for name in ("blocks", "metadata"):
        if isinstance(content.get(name), str):
            content[name] = json.loads(content[name])
    if "markdown_text" in args:
        if "text" in content or "blocks" in content:
            raise SlackError("markdown_text_conflict")
        content["text"], text_limit = args["markdown_text"], 12_000
    if not content.get("text", "").strip() and not content.get("blocks"):
        raise SlackError("no_text")
    if len(content.get("text", "")) > text_limit:
        raise SlackError("msg_too_long")
    if not _are_valid(content.get("blocks", [])):
        raise SlackError("invalid_blocks")
    if sum(len(_text_of(block).get("text", "")) for block in content.get("blocks", ())) > 13_200:
        raise SlackError("msg_blocks_too_long")
    if "metadata" in content and set(content["metadata"]) != {"event_type", "event_payload"}:
        raise SlackError("invalid_metadata_format")
    return content


def checked_view(text):
    """A Home view, by docs.slack.dev/reference/views/home-tab-views and the page of `views.publish`."""
    if len(text.encode()) > 250_000:
        raise SlackError("view_too_large")
    view = json.loads(text)
    blocks = view["blocks"]
    if not (
        view["type"] == "home"
        and set(view) <= {"type", "blocks", "private_metadata", "callback_id", "external_id"}
        and len(view.get("private_metadata", "")) <= 3000
        and len(view.get("callback_id", "")) <= 255
        and all(block.get("type") != "markdown" for block in blocks)  # That block is for messages only.
        and _are_valid(blocks, limit=100)
    ):
        raise SlackError("invalid_arguments")
    return view


def pings(content):
    """The mentions in it that would notify someone."""
    found = re.findall(r"<[!@][^<>]*>", content.get("text", ""))
    for block in content.get("blocks", ()):
        text = _text_of(block)
        words = text.get("text", "")
        if block["type"] == "markdown":  # how Slack reads mentions there is not documented: assume the worst
            words = re.sub(r"\\(?=\W)", "", html.unescape(words))
        found += re.findall(r"<(?:@[UW]|!(?:here|channel|everyone|subteam))[^<>]*>", words)
        if not text.get("verbatim"):
            found += re.findall(r"@(?:here|channel|everyone)\b", words)
    return found


def pinged_ids(content):
    return list(dict.fromkeys(re.sub(r"^<?[@!](?:subteam\^)?|[|>].*", "", each) for each in pings(content)))


def _text_of(block):
    return {"text": block["text"]} if block["type"] == "markdown" else block.get("text", {})


def _are_valid(blocks, limit=50):
    ids = [block["block_id"] for block in blocks if "block_id" in block]
    unique = len(set(ids)) == len(ids) and all(0 < len(each) <= 255 for each in ids)
    markdown = sum(len(block.get("text", "")) for block in blocks if block.get("type") == "markdown")
    return unique and len(blocks) <= limit and markdown <= 12_000 and all(map(_is_block, blocks))


def _is_block(block):
    if block.get("type") == "divider":
        return set(block) <= {"type", "block_id"}
    if block.get("type") == "markdown":
        return isinstance(block.get("text"), str) and bool(block["text"].strip())
    if block.get("type") == "section":
        return _is_text(block.get("text", {}), ("mrkdwn", "plain_text"), 3000)
    buttons = block.get("elements", [])
    unique = len({button.get("action_id") for button in buttons}) == len(buttons)
    return (
        block.get("type") == "actions" and 0 < len(buttons) <= 25 and unique and all(map(_is_button, buttons))
    )


def _is_button(button):
    return (
        button.get("type") == "button"
        and _is_text(button.get("text", {}), ("plain_text",), 75)
        and 0 < len(button.get("action_id", "")) <= 255
        and 0 < len(button.get("value", "-")) <= 2000
        and button.get("style", "primary") in ("primary", "danger")
    )


def _is_text(text, types, limit):
    return text.get("type") in types and 0 < len(text.get("text", "")) <= limit

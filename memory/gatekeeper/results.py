"""Finds failures that an MCP server reports as successes. Unclear cases pass, to avoid wrong blocks."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

MAX_JSON_LENGTH = 4000

# An error has only these fields. With any other, the result is data about an error, such as a failed job.
_ERROR_FIELD_PATTERN = re.compile(
    r"error(?:code|message|type|details?)?|message|msg|details?|reason|hint|suggestions?|traceback"
    r"|status|(?:status)?code|success|ok|iserror|requestid"
)
_PAYLOAD_FIELDS = ("data", "result", "response")
_NO_ERROR_VALUES = ("none", "null", "no", "no error", "false", "ok", "success", "0")
# This matches one short line, or up to ten after "Error: ", since a database points at the faulty query.
# More lines, a second error, or "ERROR" in capitals are more likely the content of a log.
_ERROR_TEXT_PATTERN = re.compile(
    r"Error: [^\n]{1,300}(?:\n(?!Error: )[^\n]{0,300}){0,9}"
    r"|(?:Error (?!handling|logging|reporting|tracking)[a-z]{2,20}ing\b[^:\n]{0,80}: |Failed to [a-z])"
    r"[^\n]{1,300}"
)
_LOG_TOOL_PATTERN = re.compile(r"(?<![a-z])(?:logs?|errors?|exceptions?|grep|tail|echo)(?![a-z])")
# These tools return a file's content, so their result is a failure only if it says that the read failed.
_FILE_TOOL_NAME = re.compile(r"(?<![a-z])(?:cat|(?:read|view|open|show|get).*(?:files?|contents?))(?![a-z])")
_READ_ERROR_PATTERN = re.compile(
    r"\b(?:not found|no such|not exist|denied|not allowed|is a directory|E(?:NOENT|ACCES|ISDIR)"
    r"|to (?:read|open|get)|reading|opening|getting)\b",
    re.IGNORECASE,
)
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")


def is_plain_failure(tool: str, result: object) -> bool:
    name = _CAMEL_CASE_BREAK.sub(" ", tool).lower()
    if _LOG_TOOL_PATTERN.search(name) or not _is_error(result):
        return False
    return not _FILE_TOOL_NAME.search(name) or bool(_READ_ERROR_PATTERN.search(str(result)))


def _is_error(result: object) -> bool:
    if isinstance(result, str) and len(result) <= MAX_JSON_LENGTH:
        if _ERROR_TEXT_PATTERN.fullmatch(result.strip()):
            return True
        with suppress(ValueError, RecursionError):
            result = json.loads(result)
    if not isinstance(result, Mapping):
        return False
    fields = _plainly_named(result)
    return _is_error_object(fields) or _wraps_an_error(fields)


def _plainly_named(fields: Mapping[object, object]) -> dict[str, object]:
    return {str(name).lower().replace("_", ""): value for name, value in fields.items()}


def _wraps_an_error(fields: dict[str, object]) -> bool:
    """A gateway passes on another server's error in a field such as `execution_result`."""
    if "id" in fields:  # This is a record, such as that of a job that failed.
        return False
    results = [value for name, value in fields.items() if name.endswith("result")]
    if len(results) != 1 or not isinstance(results[0], Mapping):
        return False
    return _is_error_object(_plainly_named(results[0]))


def _is_error_object(fields: dict[str, object]) -> bool:
    error, status = fields.get("error"), str(fields.get("status", "error")).lower()
    has_error = (
        error is True
        or (isinstance(error, Mapping) and "message" in error)
        or (isinstance(error, str) and error.strip().lower() not in ("", *_NO_ERROR_VALUES))
    )
    others = {
        name
        for name, value in fields.items()
        if not (_ERROR_FIELD_PATTERN.fullmatch(name) or value in (None, "", [], {}))
    }
    flag = fields.get("success", fields.get("ok"))
    if flag is True:
        return False
    if "error" in (fields.get("object"), fields.get("type")) and fields.get("message") and "id" not in fields:
        return True
    if flag is False and has_error:
        return True
    if flag is False or fields.get("iserror") is True or ("status" in fields and status == "error"):
        return (has_error or bool(fields.get("message"))) and others <= set(_PAYLOAD_FIELDS)
    return has_error and not others and (status == "error" or status[:1] in ("4", "5"))

"""Records each step and each tool call as it happens, so that a retry repeats none of them."""

from dataclasses import replace

from langchain.agents.middleware import ModelResponse, ToolCallRequest
from langchain_core.messages import ToolMessage

from bots import logs
from bots.agent import transcript
from bots.agent.middleware.base import (
    CallModel,
    CallTool,
    Middleware,
    Request,
    Response,
    ToolResponse,
    message_of,
    turn_of,
)
from bots.agent.tool_words import confirmation, progress_words
from bots.chat.cleaning import clean
from bots.models.tool_names import TOOL_NAME
from bots.sessions.forgetting import WITHDRAWN_RESULT
from bots.sessions.journal import Attempt, Step, StoredCall, StoredResult
from bots.tools.results import text_of
from memory.tokens import clip

FILE_PARTS = ("name", "text", "png", "binary")
UNKNOWN_OUTCOME_NOTE = (
    "This call was cut off by a restart, and its outcome is unknown: it may or may not have taken effect."
    " Do not repeat it; tell the person."
)


class JournalMiddleware(Middleware):
    def __init__(self, result_tokens: int, credentials: list[str]) -> None:
        self._result_tokens = result_tokens
        self._credentials = credentials

    async def awrap_model_call(self, request: Request, handler: CallModel) -> Response:
        turn = turn_of(request)
        steps = turn.claim.attempt.steps
        turn.refresh_outputs()
        if steps and not steps[-1].is_finished:
            return ModelResponse([transcript.calls_message(steps[-1])])

        response = await handler(_without_withdrawn(request))
        message = message_of(response)
        if message.tool_calls:
            step = Step(
                message.text,
                [StoredCall(str(call["id"]), call["name"], call["args"]) for call in message.tool_calls],
                message.echo.stored(),
            )
            for call in step.calls:
                if problem := message.malformed.get(call.id):
                    call.result = StoredResult(problem, failed=True)
                elif call.tool not in turn.tools:
                    name = call.tool if TOOL_NAME.fullmatch(call.tool) else "?"
                    logs.audit(turn.person.key, turn.place.session, f"tool:{name}", "unavailable")
                    offered = ", ".join(tool.name for tool in turn.tools.shown())
                    call.result = StoredResult(f"There is no such tool. You have: {offered}.", failed=True)
            await turn.record(lambda attempt: attempt.steps.append(step))
        return response

    async def awrap_tool_call(self, request: ToolCallRequest, handler: CallTool) -> ToolResponse:
        turn = turn_of(request)
        call = turn.claim.attempt.steps[-1].call(request.tool_call["id"])
        if call.result:
            return transcript.result_message(call)

        tool, confirmed = turn.tools.get(call.tool), ""
        if call.decision in ("denied", "timed out"):
            result = StoredResult(
                f"Not run: the request for approval was {call.decision}. Do not ask again.", failed=True
            )
            outcome = "not approved"
        elif call.started and not turn.policy(call.tool).safe_to_repeat:
            result, outcome = StoredResult(UNKNOWN_OUTCOME_NOTE, failed=True), "unknown"
        elif tool is None:
            result, outcome = StoredResult("This tool is no longer available.", failed=True), "unavailable"
        else:
            call = replace(call, started=True, progress=progress_words(call, turn, self._credentials))
            await turn.record_call(call)
            if not turn.policy(call.tool).safe_to_repeat:
                await turn.claim.sync()
            result = self._to_stored_result(await handler(request.override(tool=tool)))
            outcome = result.artifact.get("gatekeeper", {}).get("verdict") or (
                "failed" if result.failed else "ok"
            )
            confirmed = confirmation(replace(call, result=result), turn)
        call = replace(call, result=result)

        def finish(attempt: Attempt) -> None:
            attempt.steps[-1].update(call)
            attempt.confirmations += filter(None, [confirmed])

        await turn.record(finish)
        logs.audit(turn.person.key, turn.place.session, f"tool:{call.tool}", outcome)
        return transcript.result_message(call)

    def _to_stored_result(self, response: ToolResponse) -> StoredResult:
        if not isinstance(response, ToolMessage):
            return StoredResult(
                "The tool returned a LangGraph Command, which this bot does not run.", failed=True
            )
        text = clip(clean(text_of(response), self._credentials), self._result_tokens)
        # Only the artifacts that the bot uses are stored, because others may not be valid JSON.
        given = response.artifact if isinstance(response.artifact, dict) else {}
        artifact = {key: given[key] for key in ("gatekeeper", "for_reply", "quotes") if key in given}
        if files := [
            {part: clean(str(file[part]), self._credentials) for part in FILE_PARTS if part in file}
            for file in given.get("files") or ()
            if isinstance(file, dict) and {"name", "text"} <= file.keys()
        ]:
            artifact["files"] = files
        return StoredResult(text or "(no output)", response.status == "error", artifact)


def _without_withdrawn(request: Request) -> Request:
    """Rebuild the scratchpad if a result was withdrawn because its source was edited or deleted."""
    turn = turn_of(request)
    attempt = turn.claim.attempt
    if not any(call.result and call.result.text == WITHDRAWN_RESULT for call in attempt.calls):
        return request
    turn.scratch.clear()  # Otherwise the tool would return its cached copy.
    *_, old = transcript.split_messages(request.messages)
    return request.override(
        messages=request.messages[: -len(old)]
        + transcript.scratchpad_messages(attempt.steps, turn.added_texts)
    )

"""How the model's window is shared out, in tokens."""

from bots.settings import Settings

MAX_RESULT_TOKENS = 50_000  # A larger window does not make one result cost more than this.
PAGE_NOTE_TOKENS = 150


class Budget:
    def __init__(self, settings: Settings) -> None:
        params, window = settings.bot_model_params, settings.bot_context_tokens
        cap = (
            params.get("max_tokens") or params.get("max_completion_tokens") or params.get("max_output_tokens")
        )
        answer = min(cap, window * 3 // 4) if isinstance(cap, int) and cap > 0 else min(4096, window // 4)
        self.prompt = window - answer
        # The history gets at most a third, so that old turns are summarised before they stop fitting.
        self.history = min(settings.bot_history_tokens, self.prompt // 3)
        self.history_messages = settings.bot_history_messages
        self.summary = min(max(self.history // 2, 100), 1000, max(answer, 100))
        self.message = self.prompt // 2
        self.tool_result = min(self.prompt // 4, MAX_RESULT_TOKENS)
        # Every tool that reads in pages uses this size. It leaves room in the result for a heading and notes.
        self.page = max(min(self.tool_result * 7 // 8, self.tool_result - PAGE_NOTE_TOKENS), 100)
        # Previews of files are sent again with each of the next turns, so they get less than a result.
        self.documents = max(min(self.tool_result, 4000), self.tool_result // 2)

    def fits_history(self, tokens: int, turns: int, share: float = 1) -> bool:
        """Whether a history of this size fits within `share` of the history budget."""
        has_few_messages = not self.history_messages or 2 * turns <= self.history_messages * share
        return has_few_messages and tokens <= self.history * share

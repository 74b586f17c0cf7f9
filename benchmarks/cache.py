"""What the input of one conversation costs with the bot's cache marks, as a share of the unmarked price.

    python -m benchmarks.cache [--turns 40] [--answer-words 100]

The bot runs against doubles, and its requests are priced by the providers' stated rules.
"""

import argparse
import asyncio
import json
import tempfile

from benchmarks.rig import QUESTION
from tests.doubles.bot import Bot
from tests.doubles.model import ModelDouble, call, count_tokens, text_of
from tests.doubles.model_anthropic import AnthropicDouble
from tests.doubles.model_responses import ResponsesDouble
from tests.doubles.slack import SlackDouble

READ, WRITE = 0.1, 1.25
SHORTEST_PREFIX = 1024
TOOL_EVERY = 5  # turns
# The double, the model, and how many blocks back from a mark the provider looks for a cached prefix.
PROVIDERS = {
    "Claude": (AnthropicDouble, "claude-sonnet-5", 20),
    "Claude on OpenRouter": (ModelDouble, "anthropic/claude-sonnet-5", 20),
    "GPT-5.6": (ResponsesDouble, "gpt-5.6", 0),
}


def share_of_unmarked_price(requests, lookback):
    cached, paid, unmarked = set(), 0, 0
    for request in requests:
        prefix, prefixes, marks = json.dumps(request.body.get("tools")), [], []
        for position, message in enumerate(request.messages):
            prefix += f"{message['role']}{text_of(message)}{message.get('tool_calls') or ''}"
            prefixes.append(prefix)
            parts = message["content"] if isinstance(message["content"], list) else []
            if any(part.keys() & {"cache_control", "prompt_cache_breakpoint"} for part in parts):
                marks.append(position)
        if request.raw.get("prompt_cache_options", {}).get("mode") == "implicit":
            marks.append(len(prefixes) - 1)
        marks = [mark for mark in marks if count_tokens(prefixes[mark]) >= SHORTEST_PREFIX]
        reachable = {each for mark in marks for each in prefixes[max(mark - lookback, 0) : mark + 1]}
        read = max(map(count_tokens, reachable & cached), default=0)
        written = count_tokens(prefixes[marks[-1]]) - read if marks else 0
        cached |= {prefixes[mark] for mark in marks}
        paid += READ * read + WRITE * written + count_tokens(prefix) - read - written
        unmarked += count_tokens(prefix)
    return paid / unmarked


async def conversation(kind, name, turns, answer_words):
    def script(request):
        wants_time = "time?" in request.last_user and request.tool_names and not request.tool_results
        return call("current_time") if wants_time else ["word " * answer_words]

    with tempfile.TemporaryDirectory() as directory:
        async with SlackDouble() as slack, kind(script, model=name) as model:
            bot = Bot(directory, slack, model, BOT_RATE_LIMIT=0)
            await bot.start(patience=120)
            try:
                ada, room = await slack.add_user("Ada"), await slack.add_channel("general")
                for number in range(1, turns + 1):
                    text = f"{number}. {QUESTION}" + ("" if number % TOOL_EVERY else " And the time?")
                    answer = await slack.ask(ada, room, text)
                    assert answer.text.startswith("word"), answer.text
                    room = answer.room
            finally:
                bot.kill()
    assert not model.refusals, model.refusals
    return model.requests


async def main(turns, answer_words):
    for provider, (kind, name, lookback) in PROVIDERS.items():
        requests = await conversation(kind, name, turns, answer_words)
        print(f"{provider:<22} {share_of_unmarked_price(requests, lookback):.2f}  ({len(requests)} requests)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=40)
    parser.add_argument("--answer-words", type=int, default=100)
    asyncio.run(main(**vars(parser.parse_args())))

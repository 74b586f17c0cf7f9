"""The yardstick for benchmarks.speed: the smallest slack-bolt bot around a streamed create_agent."""

import asyncio
import os
from collections import defaultdict

from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient

PROVIDER, OPTIONS = {
    "chat": ("openai", {}),
    "responses": ("openai", {"use_responses_api": True}),
    "anthropic": ("anthropic", {}),
    "gemini": ("google_genai", {"base_url": os.environ.get("GOOGLE_GEMINI_BASE_URL")}),
}[os.environ.get("BOT_MODEL_API", "chat")]

model = init_chat_model(os.environ["BOT_MODEL"], model_provider=PROVIDER, **OPTIONS)
agent = create_agent(model, system_prompt="You are a helpful teammate.")
app = AsyncApp(client=AsyncWebClient(os.environ["SLACK_BOT_TOKEN"], base_url=os.environ["SLACK_API_URL"]))
histories = defaultdict(list)


@app.event("app_mention")
async def answer(event, say):
    thread = event.get("thread_ts", event["ts"])
    history = histories[thread]
    history.append({"role": "user", "content": event["text"]})
    stream = agent.astream({"messages": history[-31:]}, stream_mode="messages")
    text = "".join([chunk.text async for chunk, _ in stream])
    history.append({"role": "assistant", "content": text})
    await say(text, thread_ts=thread)


@app.event("message")
async def ignore():
    pass


async def main():
    await AsyncSocketModeHandler(app, os.environ["SLACK_APP_TOKEN"]).connect_async()
    print("Ready", flush=True)
    await asyncio.Event().wait()


asyncio.run(main())

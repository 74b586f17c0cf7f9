"""A plain LangChain agent behind the gate. Run it twice: the second time, the tool is not called.

It needs OPENAI_API_KEY, and reads OPENAI_BASE_URL and BOT_MODEL. The memory is in ./gate-data.
"""

import os

from langchain.agents import create_agent
from langchain.tools import tool
from langchain_openai import ChatOpenAI

from memory import MemoryGatekeeper


@tool
def get_order(order_id: int) -> str:
    """Look up an order."""
    print(f"Looking up order {order_id}")
    raise LookupError(f"Order {order_id} not found")


gate = MemoryGatekeeper(agent_id="support", data_dir="gate-data")
model = ChatOpenAI(model=os.environ.get("BOT_MODEL", "gpt-4.1-mini"), use_responses_api=False)
agent = create_agent(model, [get_order], middleware=[gate.middleware()])

answer = agent.invoke({"messages": [{"role": "user", "content": "Where is order 3?"}]})
print(answer["messages"][-1].text)

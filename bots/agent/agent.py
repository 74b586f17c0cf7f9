"""One agent for every platform and session. What differs between turns arrives as the context."""

from dataclasses import dataclass
from typing import Any

from langchain.agents import create_agent
from langchain_core.messages import HumanMessage

from bots.agent import prompts, transcript
from bots.agent.budget import Budget
from bots.agent.condensing import Condenser, loss_notes
from bots.agent.context import TurnContext
from bots.agent.middleware.journal import JournalMiddleware
from bots.agent.middleware.layers import Layers, Stack
from bots.agent.middleware.model_call import ModelCallMiddleware
from bots.agent.middleware.prompt import PromptMiddleware
from bots.agent.middleware.recovery import RecoveryMiddleware
from bots.agent.middleware.steering import SteeringMiddleware
from bots.agent.middleware.step_limit import StepLimitMiddleware
from bots.agent.middleware.tool_run import ToolRunMiddleware
from bots.agent.middleware.trim import TrimMiddleware
from bots.i18n import tr
from bots.models.models import Models
from bots.models.reply import was_cut_off
from bots.settings import Settings
from bots.tools.toolbox import Toolbox


@dataclass
class Answer:
    text: str
    dropped_through: int  # the last turn that the trim removed, or -1


class Agent:
    def __init__(
        self, settings: Settings, models: Models, toolbox: Toolbox, credentials: list[str], of_features: Stack
    ) -> None:
        self.budget = Budget(settings)
        self._toolbox = toolbox
        self._gets_tools = settings.model_gets_tools
        usual_prompt = prompts.SYSTEM_PROMPT if self._gets_tools else prompts.NO_TOOLS_PROMPT
        system_prompt = settings.bot_system_prompt or usual_prompt.format(name=settings.bot_name)
        journal = JournalMiddleware(self.budget.tool_result, credentials)
        layers = Layers(
            around_model=[
                *of_features,
                SteeringMiddleware(),
                journal,
                StepLimitMiddleware(settings.bot_max_steps),
                RecoveryMiddleware(),
                PromptMiddleware(
                    system_prompt,
                    self.budget,
                    Condenser(models, self.budget),
                    is_model_small=not self._gets_tools,
                ),
                ModelCallMiddleware(models),
            ],
            around_tools=[journal, *of_features, ToolRunMiddleware(settings.bot_tool_timeout)],
        )
        self._trim = TrimMiddleware(self.budget)
        # Tools are given per request, as they depend on the person, the channel and the MCP servers.
        self._graph = create_agent(models.main, middleware=[layers, self._trim], context_schema=TurnContext)
        # The trim is a step of its own in the graph. Most conversations are too short to need it.
        self._graph_without_trim = create_agent(models.main, middleware=[layers], context_schema=TurnContext)

    async def answer(self, turn: TurnContext) -> Answer:
        """Run the agent for one turn. This can raise `ModelFailure`, `Parked`, `Steered` or `Superseded`."""
        turn.prompt_limit = self.budget.prompt
        if self._gets_tools:
            turn.tools.add(await self._toolbox.offer(turn))
        turn.added_texts, was_clipped = transcript.user_texts(turn, self.budget)
        question = turn.added_texts.pop(0, "")
        question += "".join(f"\n({entry.instruction})" for entry in turn.entries if entry.instruction)
        if was_clipped:
            turn.notes.append(tr("That was too long for me, so I read only its start and its end."))
        messages: list[Any] = [
            *transcript.history_messages(turn.history, self.budget, transcript.now_for(turn)),
            HumanMessage(question, id=transcript.CURRENT_MESSAGE_ID),
            *transcript.scratchpad_messages(turn.claim.attempt.steps, turn.added_texts),
        ]
        graph = self._graph if self._trim.may_trim(messages) else self._graph_without_trim
        state = await graph.ainvoke({"messages": messages}, context=turn)

        last = state["messages"][-1]
        turn.notes += loss_notes(turn)
        if was_cut_off(last):
            turn.notes.append(tr("The answer was cut off at the model's output limit."))
        kept = {message.response_metadata.get("turn") for message in state["messages"]}
        return Answer(last.text, max(turn.history.keys() - kept, default=-1))

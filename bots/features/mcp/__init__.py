"""The tools of MCP servers, and people's own accounts there."""

from bots.features.mcp.accounts.records import account_records
from bots.turns.feature import Core, Feature

MAX_INSTRUCTION_TOKENS = 2000


def feature(core: Core) -> Feature:
    if not core.settings.bot_mcp_config:
        return Feature(records=[account_records(core.store)])  # tokens outlast the setting
    from bots.features.mcp.configured import configured_feature

    return configured_feature(core, core.settings.bot_mcp_config)


def instructions(core: Core) -> Feature:
    """Apart from the rest, since it comes after the choice of tools for a step."""
    if not core.settings.bot_mcp_config:
        return Feature()
    from bots.features.mcp.instructions_middleware import InstructionsMiddleware

    return Feature(
        around_model=[InstructionsMiddleware(min(core.budget.prompt // 8, MAX_INSTRUCTION_TOKENS))]
    )

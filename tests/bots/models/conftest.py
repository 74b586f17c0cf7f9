import pytest

from bots.models.apis.chat_client import ChatClient


@pytest.fixture(autouse=True, scope="module")
async def _close_connections():
    """The bot keeps them for life, but here aiohttp would complain of each one that a test leaves open."""
    opened, open_session = [], ChatClient._session.func

    def remember(client):
        opened.append(open_session(client))
        return opened[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ChatClient._session, "func", remember)
        yield
    for session in opened:
        await session.close()

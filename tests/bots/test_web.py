from contextlib import closing

from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from bots.web import add_monitoring
from memory.store import open_store
from tests.doubles.redis_server import RedisServer


async def test_a_store_that_can_be_read_but_is_full_is_not_ready(tmp_path):
    with RedisServer(tmp_path) as server, closing(open_store(redis_url=server.url)) as store:
        add_monitoring(routes := web.Application(), store, None, lambda: {"slack": True})
        async with TestClient(TestServer(routes)) as client:
            for limit, status in ((0, 200), (1, 503), (0, 200)):
                server.client.config_set("maxmemory", limit)
                response = await client.get("/readyz")
                assert (response.status, (await response.json())["store"]) == (status, status == 200)

import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from memory.store import Record, StoreFull, StoreUnavailable, open_store
from memory.store.redis import FAIL_FAST_SECONDS, MAX_CONNECTIONS, RedisStore
from tests.doubles.redis_server import RedisServer, free_port
from tests.doubles.server import eventually

PASSWORD = "open-sesame"
NOTE = Record("b", "note", "quince", 1, 2)


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path, "--rdbcompression", "no", password=PASSWORD) as server:
        yield server


@pytest.fixture
def store(server):
    with closing(RedisStore(server.url)) as store:
        store.commit([NOTE], {})
        yield store


def refusal(action, match):
    with pytest.raises(StoreUnavailable, match=match) as raised:
        action()
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))


def test_survives_a_restart(server, store):
    server.restart(kill=True)
    assert store.commit([Record("b", "next", "v")], {("b", "note"): "quince"})
    server.stop()
    refusal(lambda: store.get("b", "note"), f"Redis at 127.0.0.1:{server.port}/0")
    server.start()
    assert store.count("b") == 2


def test_a_frozen_server_times_out_though_the_commit_may_land(server):
    with closing(RedisStore(f"{server.url}?socket_timeout=0.5")) as store:
        store.commit([NOTE], {})
        with server.frozen():
            refusal(lambda: store.commit([Record("b", "next", "v")], {}), "Timeout")
            refusal(lambda: store.count("b"), "it does not answer")
        time.sleep(FAIL_FAST_SECONDS)
        assert store.count("b") == 2


def test_a_full_server_takes_none_of_a_commit_but_still_deletes(server, store):
    server.client.config_set("maxmemory", 1)
    deletion = Record("b", "note", None)
    refusal(lambda: store.commit([deletion, Record("b", "next", "v")], {}), "maxmemory")
    assert list(store.dump()) == [NOTE]
    assert store.commit([deletion], {})
    assert server.client.keys() == []


def test_a_full_server_is_logged_once_with_the_fix(server, caplog):
    with closing(open_store(redis_url=server.url)) as store:
        server.client.config_set("maxmemory", 1)
        for _ in range(3):
            with pytest.raises(StoreFull):
                store.commit([NOTE], {})
    assert caplog.text.count("is full. Raise its maxmemory") == 1


def test_space_follows_the_limit_and_the_data(server, store):
    assert store.space().free is None
    server.client.config_set("maxmemory", 20_000_000)
    before = store.space()
    store.commit([Record("b", "large", "x" * 5_000_000)], {})
    assert sum(before) == sum(store.space()) == 20_000_000
    assert store.space().used > before.used + 4_000_000


def test_a_host_may_forbid_info(server):
    server.client.execute_command("ACL", "SETUSER", "default", "-info")
    with closing(open_store(redis_url=server.url)) as store:
        assert store.space().free is None


def test_a_cluster_is_refused_with_the_fix(tmp_path):
    options = ("--cluster-enabled", "yes", "--cluster-port", str(free_port()))
    with RedisServer(tmp_path, *options) as server:
        refusal(lambda: open_store(redis_url=server.url), "cluster mode turned off")


@pytest.mark.parametrize(
    ("reported", "fix"),
    [
        ("ERR Lua scripts without any input keys are not supported.", "cluster mode turned off"),
        ("ERR script tried accessing undeclared key, key: k", "--default_lua_flags=allow-undeclared-keys"),
    ],
)
def test_a_server_that_refuses_the_scripts_is_refused_with_the_fix(redis_url, monkeypatch, reported, fix):
    """The errors are those that users of ElastiCache Serverless and of Dragonfly have reported."""
    monkeypatch.setattr("memory.store.redis.COMMIT_LUA", f"return redis.error_reply('{reported}')")
    refusal(lambda: open_store(redis_url=redis_url), fix)


@pytest.mark.parametrize("scheme", ["valkey", "Valkey", "REDIS", " redis"])
@pytest.mark.parametrize("tls", [False, True])
def test_a_url_is_taken_as_its_host_gives_it(tmp_path, scheme, tls):
    with RedisServer(tmp_path, tls=tls) as server:
        url = server.url.replace("redis", scheme)
        with closing(open_store(redis_url=url, verify_tls=False)) as store:
            assert store.commit([NOTE], {})


def test_a_replica_is_unavailable_for_writes(server, store, redis_server):
    server.client.config_set("masterauth", "never-accepted")
    server.client.replicaof("127.0.0.1", redis_server.port)
    refusal(lambda: store.commit([NOTE], {}), "read only")


def test_a_server_that_is_loading_is_unavailable(tmp_path):
    with RedisServer(tmp_path, "--key-load-delay", "200") as server, closing(RedisStore(server.url)) as store:
        store.commit([Record("b", str(n), "v") for n in range(2500)], {})
        server.stop()
        errors = set()
        with ThreadPoolExecutor(1) as thread:
            starting = thread.submit(server.start)
            while not starting.done():
                try:
                    assert store.count("b") == 2500
                except StoreUnavailable as error:
                    errors.add(str(error))
        assert any("loading" in error for error in errors)


def test_keeps_to_its_prefix_and_its_connections_and_never_scans(server, store):
    with ThreadPoolExecutor(20) as threads:
        assert all(threads.map(lambda _: store.commit([NOTE], {}) and store.read("b"), range(200)))
    assert store.due("b", 1, 1) == ["note"]
    assert store.purge(0) == 0
    assert not {"cmdstat_scan", "cmdstat_keys"} & server.client.info("commandstats").keys()
    assert len(server.client.client_list()) <= MAX_CONNECTIONS + 1
    assert {key.split(":")[0] for key in server.client.keys()} == {"twiceshy"}  # noqa: SIM118


async def test_scrubbing_has_the_files_rewritten(server, store):
    def on_disk():
        files = [*server.directory.glob("*.rdb"), *server.directory.rglob("appendonly.aof*")]
        try:
            return b"quince" in b"".join(file.read_bytes() for file in files)
        except FileNotFoundError:
            return True

    server.client.config_set("save", "3600 1")
    server.client.save()
    store.commit([Record("b", "note", None)], {})
    assert on_disk()
    assert store.scrub() is False
    await eventually(lambda: not on_disk(), "Redis to rewrite its files")


def test_scrubbing_copes_with_a_host_that_forbids_it(server, store):
    server.client.execute_command("ACL", "SETUSER", "default", "-@admin")
    assert store.scrub() is False


def test_a_self_signed_certificate_needs_the_setting(tmp_path):
    with RedisServer(tmp_path, password=PASSWORD, tls=True) as server:
        refusal(lambda: open_store(redis_url=server.url), "certificate")
        with closing(open_store(redis_url=server.url, verify_tls=False)) as store:
            assert store.commit([NOTE], {})


def test_the_setting_does_no_harm_without_tls(redis_url):
    with closing(open_store(redis_url=redis_url, verify_tls=False)) as store:
        assert store.commit([NOTE], {})


def test_a_wrong_password_is_named_but_not_shown(server):
    refusal(lambda: open_store(redis_url=server.url.replace(PASSWORD, PASSWORD * 2)), "password")


@pytest.mark.parametrize("url", ["{0}@{1}", "redis://:{0}/x@{1}", "redis://:{0}@", "redis://:{0}@{1}?tls=1"])
def test_a_malformed_url_is_explained(url):
    refusal(lambda: RedisStore(url.format(PASSWORD, f"127.0.0.1:{free_port()}")), "should look like")

"""The shared store: a hash per bucket, a sorted set of due times beside it, and one set of expiry times."""

import json
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from redis import BlockingConnectionPool, Redis, RedisError, ResponseError
from redis.backoff import NoBackoff
from redis.exceptions import OutOfMemoryError
from redis.exceptions import TimeoutError as RedisTimeout
from redis.retry import Retry

from memory.store.base import Address, Record, Space, Store, StoreFull, StoreUnavailable, batches

MAX_CONNECTIONS = 2  # Hosted plans allow about 20, which several processes and their queues share.
TIMEOUT_SECONDS = 10
# After a timeout, calls fail at once for this long. Otherwise each call in the queue would wait out its own.
FAIL_FAST_SECONDS = 0.2
DUMP_KEYS, DUMP_BYTES = 1000, 2_000_000  # A dump reads a bucket in pieces of at most about this size.
RECORDS, DUE, EXPIRES = "twiceshy:records:", "twiceshy:due:", "twiceshy:expires"
BAD_URL_ERROR = (
    "the Redis URL should look like redis://:password@host:6379/0 (rediss:// for TLS), "
    "with any / ? # or @ in the password percent-encoded"
)
CLUSTER_ERROR = "it is a cluster or a serverless cache. Use a Redis or Valkey with cluster mode turned off"
# Our scripts write to keys that they do not declare in advance. ElastiCache Serverless and Dragonfly refuse
# that, with errors that contain these words.
REFUSAL_TEXTS = {
    "without any input keys": CLUSTER_ERROR,
    "undeclared key": "it is Dragonfly. Start it with --default_lua_flags=allow-undeclared-keys",
}

SHARED_LUA = f"""
local RECORDS, DUE, EXPIRES = '{RECORDS}', '{DUE}', '{EXPIRES}'
local function address(bucket, key) return #bucket .. ':' .. bucket .. key end
local function score(set, member, time)
    if time then redis.call('ZADD', set, time, member) else redis.call('ZREM', set, member) end
end
local function write(bucket, key, value, due, expires)
    if value then redis.call('HSET', RECORDS .. bucket, key, value)
    else redis.call('HDEL', RECORDS .. bucket, key) end
    score(DUE .. bucket, key, due)
    score(EXPIRES, address(bucket, key), expires)
end
"""
COMMIT_LUA = """
for _, record in ipairs(cjson.decode(ARGV[1])) do
    if redis.call('HGET', RECORDS .. record[1], record[2]) ~= record[3] then return 0 end
end
for _, record in ipairs(cjson.decode(ARGV[2])) do write(unpack(record)) end
return 1
"""
PURGE_LUA = """
local expired = redis.call('ZRANGEBYSCORE', EXPIRES, '-inf', ARGV[1], 'LIMIT', 0, ARGV[2])
for _, member in ipairs(expired) do
    local length, names = string.match(member, '^(%d+):(.*)')
    write(string.sub(names, 1, length), string.sub(names, length + 1))
end
return #expired
"""
DUMP_LUA = f"""
local bucket, records, size = ARGV[1], {{}}, 0
for n = 2, #ARGV do
    local key = ARGV[n]
    local value = redis.call('HGET', RECORDS .. bucket, key)
    records[n - 1] = {{
        key, value,
        redis.call('ZSCORE', DUE .. bucket, key), redis.call('ZSCORE', EXPIRES, address(bucket, key))
    }}
    size = size + #(value or '')
    if size > {DUMP_BYTES} then break end
end
return records
"""


class RedisStore(Store):
    def __init__(self, url: str, *, verify_tls: bool = True) -> None:
        super().__init__(threads=MAX_CONNECTIONS)
        pool = _pool(url, verify_tls)
        options = pool.connection_kwargs
        server = options.get("path") or f"{options['host']}:{options.get('port', 6379)}"
        self.location = f"Redis at {server}/{options.get('db', 0)}"
        self._password = options.get("password")
        self._failing_until = 0.0
        self._redis: Any = Redis.from_pool(pool)  # Its type hints do not tell sync results from async ones.
        self._commit, self._purge, self._dump = (
            self._redis.register_script(SHARED_LUA + script) for script in (COMMIT_LUA, PURGE_LUA, DUMP_LUA)
        )

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        if time.monotonic() < self._failing_until:
            raise StoreUnavailable(f"cannot use {self.location}: it does not answer")
        try:
            yield
        except (RedisError, OSError) as error:
            if isinstance(error, RedisTimeout):
                self._failing_until = time.monotonic() + FAIL_FAST_SECONDS
            # Before version 7, Redis wraps this error in that of the script.
            if isinstance(error, OutOfMemoryError) or "OOM command not allowed" in str(error):
                fix = "Raise its maxmemory, or choose a larger plan"
                raise StoreFull(f"{self.location} is full. {fix}") from None
            cause = next((fix for words, fix in REFUSAL_TEXTS.items() if words in str(error)), None)
            if cause is None:
                cause = str(error).replace(self._password, "…") if self._password else str(error)
            raise StoreUnavailable(f"cannot use {self.location}: {cause}") from None

    def refuse_cluster(self) -> None:
        """Refuse a cluster now. One with a single shard would work until the first job is queued."""
        if self._info("cluster").get("cluster_enabled"):
            raise StoreUnavailable(f"cannot use {self.location}: {CLUSTER_ERROR}")

    def space(self) -> Space:
        memory = self._info("memory")
        # Redis leaves the buffers of its replicas and of its append-only file out of the limit.
        used = memory.get("used_memory", 0) - memory.get("mem_not_counted_for_evict", 0)
        limit = memory.get("maxmemory")
        return Space(used, max(limit - used, 0) if limit else None)

    def _info(self, section: str) -> dict[str, Any]:
        """A section of INFO. It is empty if the host forbids the command."""
        with self._translating_errors(), suppress(ResponseError):
            return dict(self._redis.info(section))
        return {}

    def get(self, bucket: str, key: str) -> str | None:
        with self._translating_errors():
            value: str | None = self._redis.hget(RECORDS + bucket, key)
        return value

    def read(self, bucket: str) -> dict[str, str]:
        with self._translating_errors():
            return dict(sorted(self._redis.hgetall(RECORDS + bucket).items()))

    def count(self, bucket: str) -> int:
        with self._translating_errors():
            return int(self._redis.hlen(RECORDS + bucket))

    def due(self, bucket: str, until: float, limit: int) -> list[str]:
        with self._translating_errors():
            return list(self._redis.zrangebyscore(DUE + bucket, "-inf", until, start=0, num=limit))

    def commit(self, writes: Sequence[Record], expected: Mapping[Address, str | None]) -> bool:
        latest = {write[:2]: write for write in writes}.values()
        # A full Redis checks only a script's first write, and always allows a deletion. With deletions
        # last, it refuses the whole of a commit that adds something, and takes one that only frees memory.
        puts = [write for write in latest if write.value is not None]
        deletions = [write[:2] for write in latest if write.value is None]
        conditions = [(*address, value) for address, value in expected.items()]
        with self._translating_errors():
            return bool(self._commit(args=[_for_lua(conditions), _for_lua([*puts, *deletions])]))

    def replace_all(self, records: Iterable[Record]) -> None:
        """Send one transaction in pieces. Redis queues it, and drops it if the connection ends first."""
        with self._translating_errors():
            old = [name for prefix in (RECORDS, DUE) for name in self._redis.scan_iter(prefix + "*", 1000)]
            connection = self._redis.connection_pool.get_connection()

            def send(commands: Sequence[Sequence[object]]) -> list[Any]:
                connection.send_packed_command(connection.pack_commands(commands))
                return [connection.read_response() for _ in commands]

            try:
                send([("MULTI",), ("DEL", EXPIRES, *old)])
                for batch in batches(records):
                    send([command for record in batch for command in _commands_to_put(record)])
                send([("EXEC",)])
            finally:
                connection.disconnect()
                self._redis.connection_pool.release(connection)

    def purge(self, now: float, limit: int = 1000) -> int:
        with self._translating_errors():
            return int(self._purge(args=[now, limit]))

    def dump(self, prefix: str = "") -> Iterator[Record]:
        pattern = RECORDS + re.sub(r"[\\*?\[\]]", r"\\\g<0>", prefix) + "*"
        with self._translating_errors():
            for name in sorted(set(self._redis.scan_iter(pattern, count=1000))):
                bucket = name.removeprefix(RECORDS)
                keys, done = self._redis.hkeys(name), 0
                while done < len(keys):
                    rows = self._dump(args=[bucket, *keys[done : done + DUMP_KEYS]])
                    done += len(rows)
                    for key, value, *times in rows:
                        if value is not None:  # It may have been deleted meanwhile.
                            yield Record(bucket, key, value, *(time and float(time) for time in times))

    def scrub(self) -> bool:
        """Ask Redis to rewrite its files. This returns False, since that happens later, if it is allowed."""
        with self._translating_errors():
            with suppress(ResponseError):
                if self._redis.info("persistence").get("aof_enabled"):
                    self._redis.bgrewriteaof()
            with suppress(ResponseError):
                # If snapshots are off, taking one would put everything on disk and restore it at a restart.
                if self._redis.config_get("save").get("save"):
                    self._redis.bgsave(schedule=True)
        return False

    def close(self) -> None:
        super().close()
        self._redis.close()


def connection_options(url: str, verify_tls: bool) -> dict[str, Any]:
    """The arguments for `from_url`. Hosts of Valkey name the same protocol valkey:// and valkeys://."""
    url = re.sub(r"(?i)^(?:redis|valkey)(s?):", lambda scheme: f"redis{scheme[1].lower()}:", url.strip())
    unverified = not verify_tls and url.startswith("rediss:")
    return {
        "url": url,
        "socket_timeout": TIMEOUT_SECONDS,
        "socket_connect_timeout": TIMEOUT_SECONDS,
        "socket_keepalive": True,
        "protocol": 2,
        **({"ssl_cert_reqs": "none"} if unverified else {}),
    }


def _pool(url: str, verify_tls: bool) -> BlockingConnectionPool:
    try:
        pool = BlockingConnectionPool.from_url(
            max_connections=MAX_CONNECTIONS,
            timeout=TIMEOUT_SECONDS,
            # Retries are off. If a commit's reply was lost, sending it again would look like a conflict, and
            # its work would be done twice. The pool still replaces a connection that the server has closed.
            retry=Retry(NoBackoff(), 0),
            decode_responses=True,
            encoding_errors="surrogateescape",  # A damaged value need not be UTF-8.
            **connection_options(url, verify_tls),
        )
        pool.connection_class(**pool.connection_kwargs)  # This refuses an unknown option, without connecting.
    except (TypeError, ValueError, RedisError):
        raise StoreUnavailable(BAD_URL_ERROR) from None  # The parser's message may quote the password.
    if not pool.connection_kwargs.keys() & {"host", "path"}:
        raise StoreUnavailable(BAD_URL_ERROR)
    return pool


def _for_lua(rows: Sequence[Sequence[str | float | None]]) -> str:
    """Encode rows for Lua. None becomes false, and numbers become text, since Lua would round them."""
    return json.dumps([[cell is not None and str(cell) for cell in row] for row in rows], ensure_ascii=False)


def _commands_to_put(record: Record) -> Iterator[tuple[object, ...]]:
    """Do what `write` does in Lua. A full Redis could refuse a script halfway through a transaction."""
    bucket, key, value, due, expires = record
    yield "HSET", RECORDS + bucket, key, value
    if due is not None:
        yield "ZADD", DUE + bucket, due, key
    if expires is not None:
        yield "ZADD", EXPIRES, expires, f"{len(bucket.encode())}:{bucket}{key}"

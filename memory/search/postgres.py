"""The index that workers share. It needs PostgreSQL 14 or later, and no extension."""

import logging
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import numpy as np
import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool, PoolTimeout

from memory.search.database import BATCH_ROWS, SCHEMA, TABLES, Database, Sql, sql_list
from memory.search.passages import IndexLost, SearchUnavailable, ServerAway
from memory.search.postgres_connection import Connection
from memory.search.vectors import SOURCE_BITS, Ids, Quantised

# The pool warns of every try to reconnect. Its callers are given the error, and report it once.
logging.getLogger("psycopg.pool").setLevel(logging.ERROR)

MIN_SERVER_VERSION = 140_000  # Version 14 added bit_count.
URL_DEFAULTS = {"host": "localhost", "port": 5432, "dbname": ""}
# Hosts add these to their URLs for Prisma and other clients, and libpq refuses what it does not know.
FOREIGN_OPTION_PATTERN = re.compile(
    r"(pgbouncer|connection_limit|pool_timeout|statement_cache_size|supa)=.*|schema=public"
)
WAIT_SECONDS = 5
SLOW_STATEMENT_SECONDS = 600
# The SQLSTATE classes of a lost connection, and of a server that is stopping or starting.
AWAY_STATES = ("08", "57P")
# A failure to connect has no SQLSTATE. With these words, the server is there, and the URL is at fault.
REFUSAL_PATTERN = re.compile(r"password|authentication|does not exist|pg_hba|support SSL|certificate|invalid")


class PostgresDatabase(Database):
    schema = f"""{SCHEMA.format(id="BIGINT")};
        CREATE TABLE search_terms (id BIGINT PRIMARY KEY, terms TEXT[] COLLATE "C" NOT NULL);
        CREATE INDEX search_by_term ON search_terms USING gin (terms);
        CREATE TABLE search_vectors (id BIGINT PRIMARY KEY, signs VARBIT NOT NULL, vector BYTEA NOT NULL)"""

    def __init__(self, url: str) -> None:
        url = _libpq_url(url)
        self.location = server_location(url)
        self._closing = threading.Event()
        self._held = threading.local()  # It holds the connection of this thread's transaction.
        # Prepared statements are off: their plans suit only an average term, and poolers may lack them.
        options: dict[str, Any] = {"autocommit": True, "prepare_threshold": None, "client_encoding": "utf8"}
        options["connect_timeout"] = conninfo_to_dict(url).get("connect_timeout", WAIT_SECONDS)
        # We connect once directly, because the pool would report a wrong password only as a timeout.
        with self._translating_errors(), psycopg.connect(url, **options) as first:
            if first.info.server_version < MIN_SERVER_VERSION:
                raise SearchUnavailable(f"{self.location} is older than version 14")
        self._pool = ConnectionPool(
            url,
            connection_class=Connection,
            configure=lambda connection: setattr(connection, "closing", self._closing),
            kwargs=options,
            min_size=1,
            max_size=6,
            timeout=WAIT_SECONDS,
            reconnect_timeout=WAIT_SECONDS,
            check=Connection.ping,
            open=True,
        )
        try:
            self._prepare()
        except SearchUnavailable:
            self.close()
            raise

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            # Only the first line is kept, since the details below it may quote a row.
            cause = str(error).partition("\n")[0]
            if isinstance(error, PoolTimeout):
                cause = f"it gave no answer in {WAIT_SECONDS} s"
            if isinstance(error, psycopg.errors.UndefinedTable):
                raise IndexLost(f"the tables in {self.location} are gone, so they are built again") from None
            kind = ServerAway if _is_outage(error) else SearchUnavailable
            raise kind(f"cannot use {self.location}: {cause}") from None

    @contextmanager
    def reading(self) -> Iterator[Sql]:
        if held := getattr(self._held, "connection", None):
            yield partial(_run_query, held)
            return
        with self._translating_errors(), self._pool.connection() as connection:
            yield partial(_run_query, connection)

    @contextmanager
    def writing(self) -> Iterator[Sql]:
        if held := getattr(self._held, "connection", None):
            yield partial(_run_query, held)
            return
        with self._translating_errors(), self._pool.connection() as connection, connection.transaction():
            if not connection.take_write_lock():
                raise SearchUnavailable(f"cannot write to {self.location}: another process is writing to it")
            self._held.connection = connection
            try:
                yield partial(_run_query, connection)
            finally:
                self._held.connection = None

    def with_term(self, term: str) -> Ids:
        return self._ids("SELECT id FROM search_terms WHERE terms @> ARRAY[?::text]", term)

    def nearest(self, vector: Quantised, sources: Ids, among: Ids | None, limit: int) -> Ids:
        where = f"id & {(1 << SOURCE_BITS) - 1} IN {sql_list(sources)} AND length(signs) = {len(vector)}"
        values = [_sign_bits(vector)]
        if among is not None:
            where += " AND id IN (SELECT unnest(?::bigint[]))"
            values.insert(0, f"{{{','.join(map(str, among.tolist()))}}}")
        order = f"ORDER BY bit_count(signs # ?::varbit) LIMIT {limit:d}"
        return self._ids(f"SELECT id FROM search_vectors WHERE {where} {order}", *values)

    def _scrub(self) -> bool:
        """Free the deleted rows. The server's log and backups still hold them, which no client can change."""
        with (
            self._translating_errors(),
            self._pool.connection() as connection,
            connection.allowing(SLOW_STATEMENT_SECONDS),
        ):
            connection.execute(f"VACUUM {', '.join(TABLES)}")
        return True

    def close(self) -> None:
        self._closing.set()
        self._pool.close(timeout=0)  # Its threads may be waiting for a frozen server.

    def _slowly(self) -> AbstractContextManager[object]:
        connection: Connection = self._held.connection
        return connection.allowing(SLOW_STATEMENT_SECONDS)

    def _has_tables(self) -> bool:
        with self.reading() as sql:
            return bool(sql("SELECT to_regclass('search_meta')")[0][0])

    def _ids(self, query: str, *values: object) -> Ids:
        with self.reading() as sql:  # Fetching one string is several times quicker than a row per id.
            [(ids,)] = sql(f"SELECT string_agg(int8send(id), '') FROM ({query}) AS found", *values)
        return np.frombuffer(ids or b"", ">i8").astype(np.int64)

    def _insert(self, rows: Sequence[tuple[object, ...]], terms: Mapping[int, list[str]]) -> None:
        self._copy("search_passages", [(*row, 0) for row in rows])
        self._copy("search_terms", list(terms.items()))

    def _insert_vectors(self, vectors: Mapping[int, Quantised]) -> None:
        self._copy("search_vectors", [(id, _sign_bits(each), each.tobytes()) for id, each in vectors.items()])

    def _delete_terms(self, ids: Sequence[int]) -> None:
        for start in range(0, len(ids), BATCH_ROWS):  # No one statement may take long.
            batch = list(ids[start : start + BATCH_ROWS])
            _run_query(self._held.connection, "DELETE FROM search_terms WHERE id = ANY(?)", batch)

    def _copy(self, table: str, rows: Sequence[tuple[object, ...]]) -> None:
        with self._held.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


def server_location(url: str) -> str:
    """Name the server without connecting to it."""
    try:
        parts = conninfo_to_dict(_libpq_url(url))
    except psycopg.Error as error:  # The error's message may quote the password.
        cause = "it is no PostgreSQL URL, such as postgresql://user:password@host/db"
        if unknown := re.search(r'invalid URI query parameter: "(\w+)"', str(error)):
            cause = f"PostgreSQL has no option {unknown[1]}; remove it from the URL"
        raise SearchUnavailable(cause) from None
    return "PostgreSQL at {host}:{port}/{dbname}".format_map(URL_DEFAULTS | parts)


def _is_outage(error: psycopg.Error) -> bool:
    if error.sqlstate:
        return error.sqlstate.startswith(AWAY_STATES)
    return isinstance(error, psycopg.OperationalError) and not REFUSAL_PATTERN.search(str(error))


def _libpq_url(url: str) -> str:
    address, mark, query = url.partition("?")
    kept = "&".join(each for each in query.split("&") if not FOREIGN_OPTION_PATTERN.fullmatch(each))
    return address + mark + kept if kept else address


def _run_query(connection: Connection, query: str, *values: object) -> list[Any]:
    cursor = connection.execute(query.replace("?", "%s"), values)
    return cursor.fetchall() if cursor.description else []


def _sign_bits(vector: Quantised) -> str:
    return ((vector > 0).view(np.uint8) + ord("0")).tobytes().decode()

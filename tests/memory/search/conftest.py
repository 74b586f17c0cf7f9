from contextlib import closing

import pytest

from memory.search import open_database


@pytest.fixture(params=["sqlite", "postgres"])
def where(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "data" / "search.db"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def database(where):
    with closing(open_database(where)) as opened:
        yield opened

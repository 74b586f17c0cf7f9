import pytest

from bots.documents.contents import Source
from bots.documents.formats import convert


@pytest.fixture
def read():
    return lambda name, data, **more: convert(Source(data, name, **more))

import base64
import io
import re

import pytest
from hypothesis import given, settings, strategies
from langchain_core.tools import ToolException
from PIL import Image

from bots.chat import Attachment, Message, PlatformUnavailable
from bots.features.files.attach_file import attach_file
from bots.features.files.attachments import read_attachments
from bots.features.files.read_file import PAGE_TOKENS, paginate, read_file_tool
from bots.features.files.records import DOCUMENTS, Document
from memory.store import open_store
from memory.tokens import count_tokens


def png(size, mode="RGBA"):
    output = io.BytesIO()
    Image.new(mode, size).save(output, "PNG")
    return output.getvalue()


@pytest.fixture
def share(context):
    async def share(*files, vision=True):
        class Host:
            async def download(self, message, attachment, max_bytes):
                if attachment.name == "lost.txt":
                    raise PlatformUnavailable
                return files[int(attachment.id)][2]

        attachments = tuple(
            Attachment(str(n), name, kind, len(data)) for n, (name, kind, data) in enumerate(files)
        )
        message = Message("m1", context.place, context.person, "", 5.0, attachments=attachments)
        return await read_attachments(Host(), message, max_bytes=2**20, vision=vision)

    return share


async def test_each_file_is_read_or_has_a_note(share):
    documents, notes = await share(
        ("a.py", "text/x-python", b"x = 1"),
        ("huge.txt", "text/plain", b"a" * 2**21),
        ("long.txt", "text/plain", b"line\n" * 150_000),
        ("lost.txt", "text/plain", b"a"),
        ("fake.png", "image/png", b"words"),
        ("vast.png", "image/png", png((8000, 8000), "1")),
        *[("more.txt", "text/plain", b"more")] * 5,
    )
    assert documents["m1/0"] == Document("a.py", "slack:T1:U1", "m1", "x = 1", "", 5.0)
    assert list(documents) == [f"m1/{n}" for n in (0, 2, 6, 7, 8, 9)]
    expected = ["limit is 1 MB", "send it again", "damaged", "megapixels", "first 10 of the 11"]
    assert all(part in note for part, note in zip(expected, notes, strict=True))


async def test_images_are_scaled_down_onto_white_if_the_model_can_see(share):
    file = ("a.png", "image/png", png((3136, 400)))
    documents, _ = await share(file)
    image = Image.open(io.BytesIO(base64.b64decode(documents["m1/0"].image.split(",")[1])))
    assert (image.format, image.size, image.getpixel((0, 0))) == ("JPEG", (1568, 200), (255, 255, 255))
    assert await share(file, vision=False) == (
        {},
        ["I could not read `a.png`: I am not set up to see images."],
    )


@pytest.fixture
def read_file(tmp_path, context):
    lines = [f"Order {n} was shipped on time.\n" for n in range(3000)]
    lines[1700], lines[2500] = "The warranty lasts nine years.\n", "图书馆周三下午关门。\n"

    def fill(tx):
        here = DOCUMENTS.of(context.place.session)
        tx.put(here, "2/1", Document("Orders.txt", "p", "2", "".join(lines), at=2))
        tx.put(here, "3/1", Document("Orders.txt", "p", "3", "an older version", at=1))
        tx.put(DOCUMENTS.of("elsewhere"), "1/1", Document("pay.txt", "p", "1", "salaries"))

    store = open_store(tmp_path)
    store.transact(fill)
    yield read_file_tool(store)
    store.close()


@pytest.mark.parametrize(
    ("search", "answer"),
    [
        ("how long was the Warranty", "nine years"),
        ("图书馆什么时候关门", "周三"),
        ("order 217", "Order 217 was"),
    ],
)
async def test_search_leads_to_the_page(call, read_file, search, answer):
    found = (await call(read_file, name="orders", search=search)).content
    assert answer in found.split("[page ")[1]
    page = int(re.search(r"\[page (\d+)", found)[1])
    assert answer in (await call(read_file, name="orders.txt", page=page)).content


async def test_only_this_sessions_files_can_be_read(call, read_file):
    assert (
        await call(read_file, name="pay.txt")
    ).content == "Name one of this conversation's files: Orders.txt."
    assert "has pages 1 to" in (await call(read_file, name="orders", page=0)).content


@settings(derandomize=True, deadline=None, max_examples=25)
@given(strategies.text(max_size=40), strategies.integers(1, 500))
def test_pages_are_bounded_and_lose_nothing(unit, repeats):
    pages = ["".join(page) for page in paginate(unit * repeats)]
    assert "".join(pages) == unit * repeats
    assert all(count_tokens(page) <= PAGE_TOKENS * 1.1 for page in pages)


@pytest.mark.parametrize(
    ("name", "safe"),
    [("../up/a.csv", "a.csv"), ("C:\\b", "b.txt"), ("..", "file.txt"), ("报告\n<@1>.md", "报告 _@1_.md")],
)
async def test_an_attached_file_has_a_safe_name(call, name, safe):
    assert (await call(attach_file, name=name, content="a,b")).artifact == {
        "file": {"name": safe, "text": "a,b"}
    }


@pytest.mark.parametrize("size", [0, 400_000])
async def test_an_empty_or_oversized_file_is_refused(call, size):
    with pytest.raises(ToolException, match="at most 1 MB"):
        await call(attach_file, name="a.txt", content="鷺" * size)

import asyncio
import gc
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from tqdm import tqdm

from memory import index as module
from memory.index import Embedder, Index, IndexUnavailable
from tests.doubles.model import Failure, ModelDouble

WORDS = {"city": "New York", "fruit": "a ripe banana", "tool": "a claw hammer"}


@pytest.fixture(scope="module")
def index():
    return Index()


@pytest.fixture(scope="module")
def vectors(index):
    return dict(zip(WORDS, index.embed(list(WORDS.values())), strict=True))


def test_a_downloads_progress_bar_is_closed_before_the_embedder_is_used(monkeypatch, capsys):
    def download(*args, **options):
        bar = tqdm(total=1)
        bar.cycle = bar  # The hub's bars are left in a reference cycle, too.
        return SimpleNamespace(model=SimpleNamespace(), embed=lambda texts, batch_size: [[1.0]])

    models = Mock(side_effect=download, list_supported_models=list)
    monkeypatch.setattr("fastembed.TextEmbedding", models)
    gc.disable()
    try:
        Index().embed(["ping"])
    finally:
        gc.enable()
    assert capsys.readouterr().err.endswith("\n")


def test_search_ranks_by_meaning(index, vectors):
    [query] = index.embed(["NYC"])
    (first, near), (_, far) = index.search("a", vectors, query, 2)
    assert first == "city"
    assert near > 0.85 > 0.4 > far


def test_an_index_follows_the_vectors_that_it_is_given(index, vectors):
    def found(given):
        return {key: round(score) for key, score in index.search("*", given, vectors["city"], 9)}

    assert found({"a": vectors["city"]}) == {"a": 1}
    assert found({"b": vectors["fruit"], "a": vectors["city"]}) == {"a": 1, "b": 0}
    assert found({"b": vectors["fruit"]}) == {"b": 0}
    assert found({"b": vectors["city"], "another size": "AAAA"}) == {"b": 1}
    assert found({}) == {}


def test_threads_get_only_their_own_audience(index, vectors):
    def search(number):
        return index.search(f"room {number % 3}", {str(number): vectors["city"]}, vectors["city"], 5)

    with ThreadPoolExecutor(4) as pool:
        assert [[key for key, _ in hits] for hits in pool.map(search, range(20))] == [
            [str(n)] for n in range(20)
        ]


@pytest.mark.parametrize(("limit", "value"), [("MAX_CACHED_AUDIENCES", 2), ("MAX_CACHED_VECTORS", 7)])
def test_the_cache_is_bounded(index, vectors, monkeypatch, limit, value):
    monkeypatch.setattr(module, limit, value)
    for audience in "abcb":
        index.search(audience, vectors, vectors["city"], 1)
    assert list(index._cache) == ["c", "b"]
    index.forget()
    assert not index._cache


def test_odd_text_does_not_take_the_embedder_down(index):
    assert len(index.embed(["", "half a pair \ud83d", "long " * 5000])) == 3


def test_a_local_folder_gives_nearly_the_same_vectors(vectors):
    folder = next((module._cache_dir() / "models").glob("models--Xenova--all-MiniLM-L6-v2/snapshots/*"))
    index = Index(Embedder(str(folder)))
    [(key, score)] = index.search("a", vectors, index.embed(["New York"])[0], 1)
    assert (key, score) == ("city", pytest.approx(1, abs=0.01))


def test_the_multilingual_model_pools_by_cls_and_reads_one_cut_text_at_a_time(vectors, tmp_path, monkeypatch):
    """MiniLM's files stand where its download would land."""
    source = next((module._cache_dir() / "models").glob("models--Xenova--all-MiniLM-L6-v2/snapshots/*"))
    cached = tmp_path / "models" / f"models--{module.MULTILINGUAL_MODEL.replace('/', '--')}"
    folder = shutil.copytree(source, cached / "snapshots" / source.name)
    shutil.copytree(source.parents[1] / "refs", cached / "refs")
    (folder / "onnx/model.onnx").unlink(missing_ok=True)
    (folder / "onnx/model_quantized.onnx").rename(folder / "onnx/model_quint8_avx2.onnx")
    (folder / "tokenizer_config.json").write_text('{"model_max_length": 32768, "pad_token": "[PAD]"}')
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    monkeypatch.setattr(module, "_cache_dir", lambda: tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    from onnxruntime import InferenceSession

    shapes, run = [], InferenceSession.run

    def watched(session, outputs, inputs, *more, **named):
        shapes.append(inputs["input_ids"].shape)
        return run(session, outputs, inputs, *more, **named)

    monkeypatch.setattr(InferenceSession, "run", watched)
    city, _ = Index(Embedder("multilingual")).embed(["New York", "long " * 5000])
    assert sorted(shapes) == [(1, 4), (1, 512)]
    assert [city] == Index(Embedder(str(folder))).embed(["New York"]) != [vectors["city"]]


def test_a_wrong_model_or_folder_is_named(tmp_path):
    with pytest.raises(IndexUnavailable, match=r"no-such-model.*not supported.*BOT_EMBEDDER"):
        Index(Embedder("no-such-model")).embed(["a"])
    with pytest.raises(IndexUnavailable, match=r"no \.onnx file"):
        Index(Embedder(str(tmp_path))).embed(["a"])


def test_a_caller_stops_waiting_and_the_load_goes_on(monkeypatch):
    release, load = threading.Event(), module._local_encoder
    monkeypatch.setattr(module, "_local_encoder", lambda embedder: release.wait() and load(embedder))
    index = Index()
    with pytest.raises(IndexUnavailable, match="still loading"):
        index.embed(["a"], wait=0.01)
    release.set()
    assert len(index.embed(["a"])) == 1


async def test_a_failed_endpoint_is_left_alone_and_then_tried_again(monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", "the-chat-models-key")
    async with ModelDouble() as server:
        index = Index(Embedder(server.embedder, f"{server.url}/v1"))
        for _ in range(3):
            with pytest.raises(IndexUnavailable, match="401"):
                await asyncio.to_thread(index.embed, ["quince"])
        assert server.refusals == ["Incorrect API key provided: unused."]
        assert "unused" not in caplog.text
        server.key, index._retry_at = None, 0
        assert len(await asyncio.to_thread(index.embed, ["quince"] * 70)) == 70


async def test_a_cached_model_loads_quietly_without_the_network(vectors, tmp_path):
    script = (
        "from memory.index import Index; i = Index(); [v] = i.embed(['a']); i.search('a', {'a': v}, v, 1)"
    )
    (home := tmp_path / "home").mkdir()
    asked = []

    async def hub(reader, writer):
        asked.append(await reader.readline())
        writer.close()

    async with await asyncio.start_server(hub, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        env = {name: value for name, value in os.environ.items() if not name.startswith("MEM0")} | {
            "HOME": str(home),
            "XDG_CACHE_HOME": str(module._cache_dir().parent),
            "PYTHONPATH": str(Path(module.__file__).parents[1]),
            "HF_ENDPOINT": url,
            "HTTPS_PROXY": url,
        }
        command = [sys.executable, "-c", script]
        run = await asyncio.to_thread(subprocess.run, command, env=env, cwd=home, capture_output=True)
    assert (run.returncode, run.stdout, run.stderr, asked) == (0, b"", b"", [])
    assert not list(home.iterdir())


@pytest.mark.parametrize("status", [400, 500])
async def test_a_text_that_an_endpoint_refuses_is_shortened_or_skipped(status):
    class Strict(ModelDouble):
        async def _embeddings(self, http):
            if any(len(text) > 300 or "poison" in text for text in (await http.json())["input"]):
                return self._refuse(Failure(status, "input is too large to process"))
            return await super()._embeddings(http)

    async with Strict() as server:
        index = Index(Embedder(server.embedder, f"{server.url}/v1", server.key))
        made = await asyncio.to_thread(index.embed, ["quince", "long " * 200, "poison", "pear"])
        assert [made[0], made[1], made[3]] == await asyncio.to_thread(
            index.embed, ["quince", "long " * 50, "pear"]
        )
        assert not any(module._unpack_vector(made[2]))


def test_a_host_without_the_network_uses_the_file_that_it_has(vectors, tmp_path, monkeypatch):
    name = "models/models--Xenova--all-MiniLM-L6-v2"
    source = next((module._cache_dir() / name).glob("snapshots/*"))
    folder = tmp_path / name / "snapshots" / source.name
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns("model.onnx"))
    (folder / "onnx/model_quantized.onnx").rename(folder / "onnx/model.onnx")
    monkeypatch.setattr(module, "_cache_dir", lambda: tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert Index().embed(["New York"]) == [vectors["city"]]

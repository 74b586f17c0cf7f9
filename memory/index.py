"""Search by meaning. Mem0 gets only ids and vectors, in memory, so it holds nothing to erase or to lock."""

import base64
import gc
import json
import logging
import os
import struct
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent import futures
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from platformdirs import user_cache_path

log = logging.getLogger(__name__)

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "ibm-granite/granite-embedding-97m-multilingual-r2"
MAX_TEXT_TOKENS = 512  # The multilingual model would read 32,768, and take minutes over them.
DEFAULT_MODEL_TOKENS = 256  # MiniLM was made to read this many, so more would only cost time.
QUERY_TOKENS = 64
EMBEDDING_THREADS = 4
MAX_CACHED_AUDIENCES = 128
MAX_CACHED_VECTORS = 20_000
RETRY_SECONDS = 60
ENDPOINT_TIMEOUT_SECONDS = 60
ENDPOINT_BATCH = 64
# An endpoint answers with one of these if a text is too long for it. llama.cpp and Ollama answer 500.
REFUSAL_STATUSES = (400, 413, 422, 500)
MIN_SHORTENED_CHARS = 100

Vector = str  # The string holds half-precision floats in base64.
Encoder = Callable[[Sequence[str], float | None], Iterable[Iterable[float]]]  # It takes texts and a timeout.

_registry_lock = threading.Lock()  # fastembed's list of models is global, and refuses a name twice.
_import_lock = threading.Lock()  # Two threads that import the same packages at once can see them half loaded.


class IndexUnavailable(Exception):
    """The embedder is still loading, or it or Mem0 has failed. Carry on without it."""


@dataclass(frozen=True)
class Embedder:
    model: str = ""  # It is "multilingual", a fastembed model, a local folder, or a model at `url`.
    url: str = ""
    api_key: str = field(default="", repr=False)


class Index:
    """Embeds and searches, from any thread. Both block; `wait` limits the seconds that loading may take."""

    def __init__(self, embedder: Embedder = Embedder()) -> None:
        if embedder.model.lower() == "multilingual" and not embedder.url:
            embedder = Embedder(MULTILINGUAL_MODEL)
        self._embedder = embedder
        host = urlsplit(embedder.url).hostname
        self.name = f"{embedder.model}@{host}" if host else embedder.model or DEFAULT_MODEL
        self._lock = threading.Lock()
        self._loading: dict[Callable[[], Any], futures.Future[Any]] = {}
        self._failure, self._retry_at = "", 0.0
        self._search_lock = threading.Lock()  # Embedded Qdrant is not thread-safe.
        self._cache: OrderedDict[str, _Collection] = OrderedDict()

    def embed(self, texts: Sequence[str], wait: float | None = None) -> list[Vector]:
        if not texts:
            return []
        encode: Encoder = self._wait_for(self._load_encoder, wait)
        # The tokenizer refuses a lone surrogate, and endpoints an empty text.
        texts = [text.encode(errors="replace").decode() or " " for text in texts]
        try:
            return [_pack(list(numbers)) for _, numbers in zip(texts, encode(texts, wait), strict=True)]
        except Exception as error:
            # The error's own message is left out, since an endpoint may quote the text or the key.
            status = getattr(error, "status_code", "")
            raise self._note_failure(f"{type(error).__name__} {status}".strip()) from None

    def search(
        self,
        audience: str,
        vectors: Mapping[str, Vector],
        query: Vector,
        limit: int,
        wait: float | None = None,
    ) -> list[tuple[str, float]]:
        """The ids in `vectors` that are nearest to the query, each with its cosine, nearest first."""
        vectors = {key: vector for key, vector in vectors.items() if len(vector) == len(query)}
        if not vectors or limit < 1:
            return []
        self._wait_for(_import_mem0, wait)
        if not self._search_lock.acquire(timeout=-1 if wait is None else max(wait, 0)):
            raise IndexUnavailable("The index is busy.")
        try:
            numbers = _unpack_vector(query)
            collection = self._cache.pop(audience, None)
            # Qdrant keeps a deleted point in RAM, so the collection is rebuilt when a vector was removed.
            if collection is None or not collection.vectors.items() <= vectors.items():
                collection = _Collection(len(numbers))
            collection.add_missing(vectors)
            self._cache_collection(audience, collection)
            return collection.nearest(numbers, limit)
        except Exception as error:
            raise self._note_failure(f"Mem0 raised {type(error).__name__}") from error
        finally:
            self._search_lock.release()

    def prepare_search(self) -> None:
        """Start to load Mem0, which `search` needs and `embed` does not. It takes seconds, and 70 MB."""
        self._start(self._load_encoder)
        self._start(_import_mem0)

    def forget(self) -> None:
        """Drop the cached indexes. Each is rebuilt by the next search that needs it."""
        with self._search_lock:
            self._cache.clear()

    def _cache_collection(self, audience: str, collection: "_Collection") -> None:
        self._cache[audience] = collection
        size = sum(len(cached.vectors) for cached in self._cache.values())
        while len(self._cache) > MAX_CACHED_AUDIENCES or size > MAX_CACHED_VECTORS:
            size -= len(self._cache.popitem(last=False)[1].vectors)

    def _start(self, load: Callable[[], Any]) -> futures.Future[Any]:
        with self._lock:
            if time.monotonic() < self._retry_at:
                raise IndexUnavailable(self._failure)
            loading = self._loading.get(load)
            if loading is None or (loading.done() and loading.exception()):
                self._loading[load] = loading = futures.Future()
                threading.Thread(target=self._run, args=[load, loading], name="embedder", daemon=True).start()
            return loading

    def _wait_for(self, load: Callable[[], Any], wait: float | None) -> Any:
        try:
            return self._start(load).result(wait)
        except TimeoutError:
            raise IndexUnavailable(f"The embedder {self.name} is still loading.") from None

    def _run(self, load: Callable[[], Any], loading: futures.Future[Any]) -> None:
        # The libraries read these variables on import.
        os.environ.update(MEM0_TELEMETRY="False", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
        try:
            loading.set_result(load())
        except Exception as error:
            loading.set_exception(self._note_failure(str(error).rstrip(".")))

    def _load_encoder(self) -> Encoder:
        return (_endpoint_encoder if self._embedder.url else _local_encoder)(self._embedder)

    def _note_failure(self, cause: str) -> IndexUnavailable:
        with self._lock:
            fix = "Check BOT_EMBEDDER and the network."
            self._failure = f"The embedder {self.name} is unavailable: {cause}. {fix}"
            self._retry_at = time.monotonic() + RETRY_SECONDS
        log.warning("%s It is tried again in %d s.", self._failure, RETRY_SECONDS)
        return IndexUnavailable(self._failure)


class _Collection:
    """One audience's vectors, in Mem0's Qdrant store."""

    def __init__(self, dimensions: int) -> None:
        from mem0.vector_stores.qdrant import Qdrant
        from qdrant_client import QdrantClient, models

        class DenseOnly(Qdrant):  # type: ignore[misc]
            # Mem0's own collection also has keyword vectors, for which it would download a second model.
            def create_col(self, *_: object) -> None:
                shape = models.VectorParams(size=dimensions, distance=models.Distance.COSINE)
                self.client.create_collection(self.collection_name, shape)

        self._store: Any = DenseOnly("vectors", dimensions, QdrantClient(":memory:"))
        self.vectors: dict[str, Vector] = {}  # A Qdrant point's id is its position in this dict.

    def add_missing(self, vectors: Mapping[str, Vector]) -> None:
        if new := {key: vector for key, vector in vectors.items() if key not in self.vectors}:
            positions = list(range(len(self.vectors), len(vectors)))
            self._store.insert([_unpack_vector(vector) for vector in new.values()], ids=positions)
            self.vectors.update(new)

    def nearest(self, query: list[float], limit: int) -> list[tuple[str, float]]:
        keys = list(self.vectors)
        return [(keys[hit.id], hit.score) for hit in self._store.search("", query, top_k=limit)]


def _cache_dir() -> Path:
    return user_cache_path("twiceshy", appauthor=False)


def _import_mem0() -> None:
    os.environ.setdefault("MEM0_DIR", str(_cache_dir() / "mem0"))  # Mem0 makes this folder on import.
    logging.getLogger("mem0.vector_stores.qdrant").setLevel(logging.WARNING)
    with _import_lock:
        import mem0.vector_stores.qdrant  # noqa: F401


def _endpoint_encoder(embedder: Embedder) -> Encoder:
    with _import_lock:
        from openai import APIStatusError, OpenAI

    if not embedder.model:
        raise ValueError("an embeddings endpoint needs a model's name")
    # Given no key, the client would send the chat model's to this endpoint.
    client = OpenAI(base_url=embedder.url, api_key=embedder.api_key or "unused", max_retries=0)

    def ask(texts: Sequence[str], wait: float | None) -> list[list[float]]:
        answer = client.embeddings.create(
            model=embedder.model,
            input=list(texts),
            encoding_format="float",
            timeout=wait or ENDPOINT_TIMEOUT_SECONDS,
        )
        return [item.embedding for item in sorted(answer.data, key=lambda item: item.index)]

    def ask_around_refusals(texts: Sequence[str], wait: float | None) -> list[list[float]]:
        """Halves a refused batch to find the text at fault, and then halves that text."""
        try:
            return ask(texts, wait)
        except APIStatusError as error:
            if error.status_code not in REFUSAL_STATUSES:
                raise
        [sample] = ask(["ping"], wait)  # If this is refused too, the fault is the endpoint's.
        if half := len(texts) // 2:
            return ask_around_refusals(texts[:half], wait) + ask_around_refusals(texts[half:], wait)
        if len(text := texts[0]) > MIN_SHORTENED_CHARS:
            return ask_around_refusals([text[: len(text) // 2]], wait)
        log.warning("The embeddings endpoint refuses one text. It can be found only by its words.")
        return [[0.0] * len(sample)]

    def encode(texts: Sequence[str], wait: float | None) -> Iterable[list[float]]:
        for start in range(0, len(texts), ENDPOINT_BATCH):
            yield from ask_around_refusals(texts[start : start + ENDPOINT_BATCH], wait)

    return encode


def _local_encoder(embedder: Embedder) -> Encoder:
    try:
        return _onnx_encoder(embedder)
    except Exception:
        # A host without the network may hold only the full-size file, which gives nearly the same vectors.
        cached = (_cache_dir() / "models" / f"models--{DEFAULT_MODEL.replace('/', '--')}").glob("*/*/onnx/*")
        if embedder.model in ("", DEFAULT_MODEL) and (file := next(cached, None)):
            return _onnx_encoder(Embedder(str(file.parents[1])))
        raise


def _onnx_encoder(embedder: Embedder) -> Encoder:
    with _import_lock:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

    name = embedder.model or DEFAULT_MODEL
    folder = Path(name).expanduser()
    is_folder = bool(embedder.model) and folder.is_dir()
    model_file, pooling = "onnx/model_quantized.onnx", PoolingType.MEAN
    if name == MULTILINGUAL_MODEL:
        model_file, pooling = "onnx/model_quint8_avx2.onnx", PoolingType.CLS
    if is_folder:
        files = sorted([*folder.glob("*.onnx"), *folder.glob("onnx/*.onnx")], key=lambda file: len(file.name))
        if not files:
            raise ValueError("the folder holds no .onnx file")
        model_file = files[0].relative_to(folder).as_posix()
        config = folder / "1_Pooling" / "config.json"
        if config.exists() and json.loads(config.read_bytes()).get("pooling_mode_cls_token"):
            pooling = PoolingType.CLS
    with _registry_lock:
        known = {model["model"] for model in TextEmbedding.list_supported_models()}
        if (is_folder or name in (DEFAULT_MODEL, MULTILINGUAL_MODEL)) and name not in known:
            TextEmbedding.add_custom_model(name, pooling, True, ModelSource(hf=name), 0, model_file)
    model = TextEmbedding(
        name,
        cache_dir=str(_cache_dir() / "models"),
        threads=1,  # ONNX's thread pool busy-waits, which takes CPU from the turns.
        specific_model_path=str(folder) if is_folder else None,
    )
    gc.collect()  # The hub leaves its progress bars open until they are collected, which garbles later lines.
    # ONNX would keep its working memory for good. fastembed frees it after a call with more tokens than this.
    vars(model.model)["_kept_arena_tokens"] = QUERY_TOKENS
    tokenizer = getattr(model.model, "tokenizer", None)
    limit = DEFAULT_MODEL_TOKENS if name == DEFAULT_MODEL else MAX_TEXT_TOKENS
    if tokenizer and tokenizer.truncation["max_length"] > limit:
        tokenizer.enable_truncation(limit)
    # ONNX keeps buffers for each thread that has ever called it, and the bot has up to 200.
    pool = futures.ThreadPoolExecutor(EMBEDDING_THREADS, thread_name_prefix="embedder")
    # On one thread, batches are no faster, take more memory, and make an int8 model's vectors vary by batch.
    return lambda texts, _: pool.submit(list, model.embed(texts, batch_size=1)).result()


def _pack(numbers: list[float]) -> Vector:
    return base64.b64encode(struct.pack(f"<{len(numbers)}e", *numbers)).decode()


def _unpack_vector(vector: Vector) -> list[float]:
    data = base64.b64decode(vector)
    return list(struct.unpack(f"<{len(data) // 2}e", data))

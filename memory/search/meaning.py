"""Compares a query with passages by meaning, and knows how far the embedder can be trusted with that."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from memory.index import Index
from memory.search.vectors import Quantised, cosines, quantise

EMBEDDER_WAIT_SECONDS = 1.0  # If the query is not embedded by then, it is searched by words alone.
# Embedders differ in what unrelated texts score, so a cosine is measured from the query's to these.
UNRELATED_TEXTS = (
    "The heron stood in the shallow water until dusk.",
    "Fold the egg whites into the batter.",
    "Granite forms when magma cools slowly underground.",
    "The second violins come in at the ninth bar.",
    "A bishop moves along the diagonals.",
    "Ok, thanks, see you later.",
)
ENGLISH, OTHER_LATIN = "ENGLISH", "LATIN"
# Each pair says the same in other words. An embedder that cannot tell which belong together does not know
# the language, and its scores there are noise. The keys are the first words of Unicode's names for letters.
PARAPHRASES = {
    OTHER_LATIN: (
        "el coche está roto|mi automóvil no funciona",
        "der Arzt kommt gleich|ein Mediziner ist unterwegs",
        "il pleut beaucoup|une forte averse tombe",
        "çocuk uyuyor|bebek yatakta dinleniyor",
    ),
    "CJK": ("汽车坏了|引擎无法发动", "医生马上到|大夫正在赶来", "雨很大|暴风天气", "价格太高|东西好贵"),
    "HANGUL": (
        "차가 고장났다|승용 엔진이 멈춤",
        "의사가 온다|병원 진료",
        "비가 많이 와요|폭우 날씨",
        "값이 비싸다|높은 가격",
    ),
    "CYRILLIC": (
        "машина сломалась|автомобиль не едет",
        "врач скоро придёт|доктор уже в пути",
        "идёт сильный дождь|на улице ливень",
        "цена высокая|это слишком дорого",
    ),
    "ARABIC": (
        "السيارة معطلة|المركبة لا تعمل",
        "الطبيب قادم|الدكتور في الطريق",
        "المطر غزير|عاصفة شديدة",
        "السعر مرتفع|هذا غال جدا",
    ),
}
MIN_PARAPHRASE_MARGIN = 0.3  # MiniLM scores up to 0.21, and a multilingual model 0.55 or more.
MIN_SENTENCE_WORDS = 6
_ENGLISH_WORDS = frozenset(
    """the and of to is are were what which who how why when where does did with for from that this you
    your it not can be have has by my on at or if we our there any about should could would""".split()  # noqa: SIM905
)
# These are common in other languages with Latin letters, and are no words of English or of code.
_OTHER_WORDS = frozenset(
    """el la las los que qué una por para cual como con es se das der und ist nicht wie wer ein eine von zu
    im mit wird wurde welche sich dem bei auf zur vor sind les le une pas dans quel quelle il di che sono
    uma em não het een van niet wat hoe och att är det og er ikke jak nie się na bir bu ne için yang apa
    untuk și în este cu của là và có không wann warum welcher welches welchem welchen hat gibt kann ich
    wir pourquoi quand perché quanto onde quem waar welke hvad hvor vad gdzie czy ce cine unde fost sunt
    nedir neydi kimdir hangi nerede neden siapa bagaimana""".split()  # noqa: SIM905
)


def language_of(text: str) -> str:
    """English, or else the script that most of the letters are in."""
    scripts = Counter[str]()
    for letter, count in Counter(filter(str.isalpha, text)).items():
        script = unicodedata.name(letter, "").partition(" ")[0]
        script = "CJK" if script in ("HIRAGANA", "KATAKANA") else script
        # Text in any script has names and code in Latin letters, so those count for less.
        scripts[script] += count if script == OTHER_LATIN else 4 * count
    if (script := max(scripts, key=scripts.__getitem__, default=OTHER_LATIN)) != OTHER_LATIN:
        return script
    words = re.findall(r"[^\W\d]+", text)
    words[:1] = map(str.lower, words[:1])
    english = sum(word.lower() in _ENGLISH_WORDS for word in words)
    # An accent in a word with a capital may only be part of a name.
    other = sum(word.lower() in _OTHER_WORDS or (word.islower() and not word.isascii()) for word in words)
    if text.rstrip().endswith("?") and not english:
        # Keywords need no small words, but a whole question in English has some.
        other += len(words) >= MIN_SENTENCE_WORDS or not all(map(str.isascii, words))
    return OTHER_LATIN if other > english else ENGLISH


class Meaning:
    """Its methods may raise `IndexUnavailable`."""

    def __init__(self, embedder: Index) -> None:
        self._embedder = embedder
        self._unrelated: list[Quantised] = []
        self._known_languages = {ENGLISH: True}

    def embed(self, text: str) -> tuple[Quantised, float]:
        """Returns the text's vector, and the cosine that an unrelated text has to it."""
        texts = [text] if self._unrelated else [text, *UNRELATED_TEXTS]
        vector, *unrelated = self._vectors(texts)
        self._unrelated = self._unrelated or unrelated
        return vector, float(cosines(self._unrelated, vector).mean())

    def knows(self, language: str) -> bool:
        """Tests the embedder, once. One that knows several of the listed scripts is trusted with the rest."""
        if language not in self._known_languages:
            if language in PARAPHRASES:
                self._known_languages[language] = self.margin(language) >= MIN_PARAPHRASE_MARGIN
            else:
                self._known_languages[language] = self.knows("CYRILLIC") and self.knows("ARABIC")
        return self._known_languages[language]

    def margin(self, language: str) -> float:
        """How much of the gap between unrelated sentences' cosine and 1 a paraphrase closes."""
        vectors = self._vectors([text for pair in PARAPHRASES[language] for text in pair.split("|")])
        table = np.array([cosines(vectors[::2], each) for each in vectors[1::2]])
        unrelated = table[~np.eye(len(table), dtype=bool)].mean()
        return float((table.diagonal().mean() - unrelated) / max(1 - unrelated, 0.01))

    def _vectors(self, texts: Sequence[str]) -> list[Quantised]:
        return [quantise(each) for each in self._embedder.embed(texts, EMBEDDER_WAIT_SECONDS)]

"""Groups open questions by the words that they share. It asks no model, so a report costs nothing."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from bots.figures import OpenQuestion
from memory.words import split_runs

MIN_SIMILARITY = 0.3  # This is the cosine between two questions' terms, with rare terms weighted up.
TITLE_WORDS = 3
MAX_TOPICS_PER_TERM = 50  # A term in more topics than this is too common to be worth comparing by.


class Topic(NamedTuple):
    title: str  # It is empty for the questions that are like no other.
    questions: list[OpenQuestion]


def by_topic(questions: Sequence[OpenQuestion]) -> list[Topic]:
    """The largest topic comes first, and the questions that are like no other come last."""
    # Search's libraries are imported only here, so that a bot with search off does not load them.
    from memory.search.questions import subject_terms

    subjects = [subject_terms(each.text) for each in questions]
    groups = sorted(_group(subjects), key=len, reverse=True)
    topics = []
    for group in (each for each in groups if len(each) > 1):
        counts = Counter(term for number in group for term in subjects[number])
        shared = {term for term, count in counts.items() if count > len(group) / 2}
        shared = shared or {max(sorted(counts), key=counts.__getitem__)}
        # A stem is not a word, so the title takes the words as one of the askers wrote them.
        typical = max(group, key=lambda number: len(subjects[number] & shared))
        runs = (unspaced or word for unspaced, word in split_runs(questions[typical].text))
        title = list(dict.fromkeys(run for run in runs if subject_terms(run) & shared))[:TITLE_WORDS]
        topics.append(Topic(" ".join(title) or questions[typical].text, [questions[each] for each in group]))
    if alone := [questions[group[0]] for group in groups if len(group) == 1]:
        topics.append(Topic("", alone))
    return topics


def _group(subjects: Sequence[set[str]]) -> list[list[int]]:
    """Adds each question to the group whose first question is most like it, or starts a new group."""
    counts = Counter(term for subject in subjects for term in subject)
    weights = {term: math.log(1 + len(subjects) / count) ** 2 for term, count in counts.items()}
    # A word that only one person used cannot be shared, so it counts for less against a match.
    weights |= {term: weights[term] / 4 for term, count in counts.items() if count == 1}
    lengths = [math.sqrt(sum(weights[term] for term in subject)) for subject in subjects]
    groups: dict[int, list[int]] = {}
    firsts_with: defaultdict[str, list[int]] = defaultdict(list)
    for number, subject in enumerate(subjects):
        similarity: defaultdict[int, float] = defaultdict(float)
        for term in sorted(subject):
            for first in firsts_with[term][:MAX_TOPICS_PER_TERM]:
                similarity[first] += weights[term] / (lengths[number] * lengths[first])
        nearest = max(similarity, key=similarity.__getitem__, default=None)
        if nearest is not None and similarity[nearest] >= MIN_SIMILARITY:
            groups[nearest].append(number)
        else:
            groups[number] = [number]
            for term in subject:
                firsts_with[term].append(number)
    return list(groups.values())

"""What a question is about, for telling whether two people ask the same thing."""

from memory.search.terms import terms

# People wrap any question in these words, so they say nothing of its subject.
_FILLER = frozenset(
    terms(
        "hi hey hello thanks thank please pls sorry anyone anybody someone somebody know knows tell help "
        "question quick need want get got find use using try trying way possible just also here am "
        "all team folks everyone really again still"
    )
)


def subject_terms(question: str) -> set[str]:
    """The stems of the words that carry the question's subject."""
    return {term for term in terms(question) if term not in _FILLER and not term.endswith("*")}

"""The chaos run's verdict. Message 3 of session 7 reads "s7m3", and its answer "re s7m3 end"."""

import re
from collections import Counter

TAG = r"s(\d+)m(\d+)"
VIOLATIONS = ("lost", "answered twice", "out of order", "in the wrong thread", "stray or unfinished")
NOTICE = re.compile(r"(⚠️|:warning:) The model")


def check(sent, shown, failed):
    """`sent` counts each session's messages. `shown` has the bot's texts there, and then in other rooms."""
    counts = Counter(
        dict.fromkeys(("replies", "answered", "failure notices", "messages under them", *VIOLATIONS), 0)
    )
    for session, texts in enumerate(shown):
        # In the order shown: the number of an answered message, or None for a notice.
        replies = []
        for text in texts:
            if NOTICE.match(text):
                replies.append(None)
            elif re.fullmatch(rf"re ({TAG} )+end", text):
                tags = re.findall(TAG, text)
                counts["replies"] += 1
                own = [int(number) for of, number in tags if int(of) == session]
                counts["in the wrong thread"] += len(tags) - len(own)
                replies += own
            else:
                counts["stray or unfinished"] += 1
        excused = {int(number) for of, number in failed if int(of) == session}
        counts.update(_check_session(sent[session] if session < len(sent) else 0, replies, excused))
    return counts


def _check_session(sent, replies, excused):
    """A notice names no message. It stands for those that the model failed on, at its place in the order."""
    answered = [number for number in replies if number is not None]
    counts = Counter(answered=len(set(answered)))
    counts["answered twice"] = len(answered) - len(set(answered))
    latest, notices, seen = -1, 0, set()
    for number in [*replies, sent]:
        if number is None:
            notices += 1
        elif number > latest:
            missing = set(range(latest + 1, number)).difference(answered)
            covered = len(missing & excused) if notices else 0
            counts["failure notices"] += notices
            counts["messages under them"] += covered
            counts["lost"] += len(missing) - covered
            counts["answered twice"] += max(notices - covered, 0)
            latest, notices = number, 0
        elif number not in seen:
            counts["out of order"] += 1
        seen.add(number)
    return counts

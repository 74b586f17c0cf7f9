"""The chaos run's verdict. Message 3 of session 7 reads "s7m3", and its answer "re s7m3 end"."""

import re
from collections import Counter
from itertools import pairwise

TAG = r"s(\d+)m(\d+)"
VIOLATIONS = ("lost", "answered twice", "out of order", "in the wrong thread", "stray or unfinished")
LATE = r"(?:<@\w+>\s+)?"  # a late answer mentions its asker
# An answer may say that search was away, or give the true reason why its PDF was not read.
NOTES = r"(?:\s+⚠️ (?:I could not search just now|I cannot reach docs|.*software for reading it is broken).*)*"


def check(sent, shown, speakers=()):
    """`sent` counts each session's messages. `shown` has the bot's texts there, and then in other rooms.

    `speakers` says how many people take turns in each session. A message that joins its author's running
    turn may overtake another person's, but turns keep their order, and so do one person's messages.
    """
    counts = Counter(dict.fromkeys(("replies", "answered", *VIOLATIONS), 0))
    for session, texts in enumerate(shown):
        answered = []  # the messages' numbers, in the order shown
        openers = []  # the first new message of each reply
        for text in texts:
            if re.fullmatch(rf"{LATE}re ({TAG} )+end{NOTES}", text):
                tags = re.findall(TAG, text)
                own = [int(number) for of, number in tags if int(of) == session]
                counts["replies"] += 1
                counts["in the wrong thread"] += len(tags) - len(own)
                openers += [number for number in own if number not in answered][:1]
                answered += own
            else:
                counts["stray or unfinished"] += 1
        firsts = list(dict.fromkeys(answered))
        counts["answered"] += len(firsts)
        counts["answered twice"] += len(answered) - len(firsts)
        counts["lost"] += (sent[session] if session < len(sent) else 0) - len(firsts)
        people = speakers[session] if session < len(speakers) else 1
        by_person = [[number for number in firsts if number % people == person] for person in range(people)]
        pairs = {pair for numbers in (openers, *by_person) for pair in pairwise(numbers)}
        counts["out of order"] += len({later for earlier, later in pairs if earlier > later})
    return counts

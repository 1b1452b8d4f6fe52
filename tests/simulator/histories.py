"""Histories as data: what the client does, and what befalls its calls.

A move that does not apply when its turn comes is passed over, so any history fits any program. After the last
move the client answers and continues until the thread is done.
"""

from dataclasses import dataclass

FEATURES = {
    "some": 0.5,  # answering only some of the questions
    "bare": 0.4,
    "remark": 0.35,  # an edit that no question depends on
    "amount": 0.2,  # an edit that changes questions and arguments
    "fail": 0.5,
    "crash": 0.5,
    "cancel": 0.3,
    "drain": 0.1,
    "deploy": 0.2,
    "reword": 0.2,  # a deploy that adds or reorders questions
    "sqlite": 0.02,
}


@dataclass(frozen=True)
class Fault:
    """Strikes at the `at`th commit if it is a crash, and else at the `at`th moment of the program's own code."""

    kind: str
    at: int

    def __str__(self):
        return FAULTS[self.kind].format(self.at)


FAULTS = {
    "fail": "moment {} fails once",
    "outage": "moment {} fails on every attempt",
    "crash_before": "the process dies before commit {}",
    "crash_after": "the process dies after commit {}",
    "cancel": "it is cancelled at moment {}",
    "drain": "it is drained at moment {}",
}


@dataclass(frozen=True)
class Run:
    """Starts the thread, answers it or continues it, whichever it needs."""

    answers: str = "all"  # or "some", "bare" or "none"
    pick: int = 0  # which ones, if some
    fault: Fault | None = None

    def __str__(self):
        return f"run, answering {self.answers}" + (f"; {self.fault}" if self.fault else "")


@dataclass(frozen=True)
class Edit:
    key: str

    def __str__(self):
        return f"edit the {self.key}"


@dataclass(frozen=True)
class Deploy:
    change: str | None = None  # "add" or "reorder"

    def __str__(self):
        return f"deploy, to {self.change} questions" if self.change else "deploy the same code"


@dataclass(frozen=True)
class History:
    moves: tuple = ()
    timing: int = 0  # seeds who waits how long; with 0 nobody does
    sqlite: bool = False


def draw_history(random, size, without=frozenset()):
    """`size` is that of an undisturbed run, so that most faults come in time to strike."""
    features = {name for name, chance in FEATURES.items() if random.random() < chance} - without
    if size.calls == 1:  # with no question and no fault, nothing would happen
        features |= {random.choice(["fail", "crash", "cancel"])} - without
    edits = [Edit(key) for key in ("remark", "amount") if key in features]
    changes = [*edits, *[Deploy()] * ("deploy" in features)]
    if "reword" in features:
        changes.append(Deploy(random.choice(["add", "reorder"])))
        if (
            edits
        ):  # a bare answer covers what an edit changed, and nothing can tell that from what a deploy did
            features.discard("bare")
    answers = ["all", *(way for way in ("some", "bare") if way in features for _ in range(3))]
    kinds = {
        "fail": ["fail", "outage"],
        "crash": ["crash_before", "crash_after"],
        "cancel": ["cancel"] * 2,
        "drain": ["drain"],
    }
    faults = [kind for feature in kinds if feature in features for kind in kinds[feature]]
    moves = []
    for _ in range(random.randint(1, min(size.calls + 2, 6))):
        fault = None
        if faults and (size.calls == 1 or random.random() < 0.7):
            kind = random.choice(faults)
            most = size.commits if kind.startswith("crash") else size.moments
            fault = Fault(kind, random.randint(1, random.choice([most, most // 2 + 1])))
        moves.append(
            Run("none" if random.random() < 0.1 else random.choice(answers), random.randrange(8), fault)
        )
        while changes and random.random() < 0.45:
            moves.append(random.choice(changes))
    return History(tuple(moves), random.randrange(1000), "sqlite" in features)

"""One call made on both libraries, and the means by which a rule explains a disagreement."""

import re

STORED = ("state", "history")
ALL = ("result", "ran", "events", *STORED)


class Turn:
    def __init__(self, case, call, theirs, ours, tag):
        self.case, self.call, self.do, self.theirs, self.ours = case, call, call["do"], theirs, ours
        self.earlier = ours.calls[:]
        self.start = ours.start_of(call)  # the snapshot that the call starts from; None in the first call
        self.tasks = self.start.tasks if self.start else ()
        self.is_at_head = bool(self.start) and self.start.config == ours.state.config
        before = [shot for shot in ours.history if self.start and shot.config == self.start.parent_config]
        self.last_tasks = before[0].tasks if before else ()  # those of the step that led to the start
        self.step_was_answered = bool(self.start) and self.start.config in ours.answered_at
        self.expected, self.actual = theirs.observe(call, tag), ours.observe(call, tag)
        self.sides = lambda: [(self.expected, theirs), (self.actual, ours)]
        self.parted = False

    # What a rule may ask

    def node(self, path):
        """The description of the node `outer/inner`, which may be followed by other text."""
        node = {"subgraph": self.case["graph"]}
        for name in re.match("[a-z/]+", path)[0].split("/"):
            node = node["subgraph"]["nodes"][name]
        return node

    def due_with(self, feature):
        """The tasks at the start whose node has this feature, at any depth."""
        return [
            task for task in self.tasks if task.name != "__start__" and feature in repr(self.node(task.name))
        ]

    def has(self, feature):
        return feature in repr(self.case["graph"])

    def same(self, *parts):
        return all(self.expected.get(part) == self.actual.get(part) for part in parts)

    # What it may do

    def part_ways(self, *parts):
        """These parts are not compared. The threads differ from here on, so the script ends."""
        self.ignore(*parts)
        self.parted = True
        return True

    def ignore(self, *parts):
        return self.rewrite(lambda seen: {part: seen[part] for part in seen if part not in parts})

    def without(self, part, *keys):
        return self.rewrite(lambda seen: {**seen, part: without(seen[part], keys)} if part in seen else seen)

    def rewrite_events(self, change):
        def changed(seen):
            events = [(namespace, change(own)) for namespace, own in seen["events"]]
            return {**seen, "events": sorted((group for group in events if group[1]), key=repr)}

        return "events" in self.actual and self.rewrite(changed)

    def rewrite(self, change):
        """Returns whether that changed anything."""
        before = self.expected, self.actual
        self.expected, self.actual = map(change, before)
        return (self.expected, self.actual) != before


def without(value, keys):
    if isinstance(value, dict):
        return {key: without(item, keys) for key, item in value.items() if key not in keys}
    return type(value)(without(item, keys) for item in value) if isinstance(value, (list, tuple)) else value

"""LangGraph's deprecation warnings, which programs filter by class and packages issue themselves."""

from __future__ import annotations

Version = tuple[int, int]


class LangGraphDeprecationWarning(DeprecationWarning):
    def __init__(
        self, message: str, *args: object, since: Version, expected_removal: Version | None = None
    ) -> None:
        super().__init__(message, *args)
        self.message, self.since = message.rstrip("."), since
        self.expected_removal = expected_removal or (since[0] + 1, 0)

    def __str__(self) -> str:
        since, removal = (f"V{major}.{minor}" for major, minor in (self.since, self.expected_removal))
        return f"{self.message}. Deprecated in LangGraph {since} to be removed in {removal}."


def _since(since: Version, removal: Version) -> type:
    def init(self: LangGraphDeprecationWarning, message: str, *args: object) -> None:
        LangGraphDeprecationWarning.__init__(self, message, *args, since=since, expected_removal=removal)

    name = f"LangGraphDeprecatedSinceV{since[0]}{since[1]}"
    return type(name, (LangGraphDeprecationWarning,), {"__init__": init, "__module__": __name__})


LangGraphDeprecatedSinceV05 = _since((0, 5), (2, 0))
LangGraphDeprecatedSinceV10 = _since((1, 0), (2, 0))
LangGraphDeprecatedSinceV11 = _since((1, 1), (3, 0))
LangGraphDeprecatedSinceV13 = _since((1, 3), (1, 4))

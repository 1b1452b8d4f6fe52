"""Users' text on its way to a terminal or a picture."""


def printable(text: str) -> str:
    """On one line, with control characters spelled out, so that no viewer acts on them."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)

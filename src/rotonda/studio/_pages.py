"""The pages and their files. They hold no data, so they need no key."""

import hashlib
from functools import cache
from html import escape
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

router = APIRouter(include_in_schema=False)
front_door = APIRouter(include_in_schema=False)

_FOLDER = Path(__file__).parent / "static"
_TYPES = {
    "studio.js": "text/javascript",
    "studio.css": "text/css",
    "icon.svg": "image/svg+xml",
    "LICENSES.txt": "text/plain",
}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Rotonda</title>
<link rel="icon" href="{icon}">
<link rel="stylesheet" href="{style}">
<script type="module" src="{script}"></script>
<body><noscript>This page needs JavaScript.</noscript></body>
</html>
"""


@cache
def _file(name: str) -> tuple[bytes, str]:
    content = (_FOLDER / name).read_bytes()
    return content, hashlib.sha256(content).hexdigest()[:12]


@router.get("/studio/static/{name}")
async def static_file(name: str, v: str = "") -> Response:
    if name not in _TYPES:
        raise HTTPException(404, f"There is no file {name!r}.")
    content, version = _file(name)
    keep = "max-age=31536000, immutable" if v == version else "no-cache"
    return Response(content, headers={"Cache-Control": keep}, media_type=_TYPES[name])


@front_door.get("/")
async def root(request: Request) -> Response:
    return RedirectResponse(f"{request.scope.get('root_path', '')}/studio")


@router.get("/studio")
@router.get("/studio/{view:path}")
@router.get("/inbox")
@router.get("/inbox/{view:path}")
async def page(request: Request) -> Response:
    """Every view is the same page, whose script reads the address."""

    def address(name: str) -> str:
        return escape(f"{request.scope.get('root_path', '')}/studio/static/{name}?v={_file(name)[1]}")

    text = _PAGE.format(icon=address("icon.svg"), style=address("studio.css"), script=address("studio.js"))
    headers = {
        "Content-Security-Policy": _POLICY,
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-cache",
    }
    return Response(text, headers=headers, media_type="text/html")

"""The Model Context Protocol. It keeps no session, so any server of a fleet can take any request."""

from fastapi import Response

from rotonda._base.optional import require
from rotonda.errors import MissingExtraError
from rotonda.server._http.routes.common import Runner, new_router
from rotonda.server._problems import Refusal

router = new_router("mcp")


@router.post("/mcp")
@router.post("/mcp/", include_in_schema=False)
async def mcp(call: Runner) -> Response:
    """MCP over streamable HTTP, with each graph as a tool."""
    await call.to("assistants", "search")
    try:
        await call.services.call(require, "mcp.server", "mcp", "MCP, on Python 3.11 or later,")
    except MissingExtraError as error:
        raise Refusal(501, str(error)) from None
    from rotonda.server._http.routes.mcp_tools import Exchange

    return Exchange(call)

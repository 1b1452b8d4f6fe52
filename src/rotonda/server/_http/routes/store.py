"""Long-term memory. A caller who reaches only their own records has the namespaces that begin with their identity."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from fastapi import Response
from pydantic import Field

from rotonda.errors import SerializationError
from rotonda.server._http.routes.common import Call, Reader, Writer, done, new_router
from rotonda.server._problems import Refusal
from rotonda.server._runs import masks
from rotonda.server._runs.bodies import Body, Json, Limit, Minutes, Offset

router = new_router("store")

Label = Annotated[str, Field(max_length=256)]
Namespace = Annotated[list[Label], Field(max_length=32)]


class Address(Body):
    namespace: Namespace
    key: Annotated[str, Field(max_length=1024)]


class ItemPut(Address):
    value: Json
    index: Literal[False] | list[str] | None = None
    ttl: Minutes | None = None


class ItemSearch(Body):
    namespace_prefix: Namespace = []
    filter: Json | None = None
    query: str | None = None
    limit: Limit = 10
    offset: Offset = 0
    refresh_ttl: bool | None = None


class NamespaceSearch(Body):
    prefix: Namespace = []
    suffix: Namespace = []
    max_depth: Annotated[int, Field(ge=1, le=1000)] | None = None
    limit: Limit = 100
    offset: Offset = 0


def _within_reach(call: Call, namespace: Sequence[str]) -> tuple[str, ...]:
    if call.reach.owner is None:
        return tuple(namespace)
    own = (
        call.reach.owner.replace("%", "%25").replace(".", "%2E").replace("*", "%2A")
    )  # labels cannot hold these
    if namespace and namespace[0] != own:
        raise Refusal(403, f"Your items are in the namespaces that begin with {own!r}.")
    return own, *namespace[1:]


async def _use(call: Call, work: Callable[[Any], Any]) -> Any:
    if call.services.store is None:
        raise Refusal(404, "This server has no store.")
    try:
        return await call.services.call(work, call.services.store)
    except (ValueError, NotImplementedError, SerializationError) as error:
        raise Refusal(422, str(error)) from error


@router.put("/store/items", status_code=204)
async def put_item(call: Writer, body: ItemPut) -> Response:
    namespace, ttl = _within_reach(call, body.namespace), {"ttl": body.ttl} if body.ttl else {}
    value = body.value
    if masks.has_mask(value):
        old = await _use(call, lambda store: store.get(namespace, body.key))
        value = masks.restored(call.services, value, old and old.value)
    await _use(call, lambda store: store.put(namespace, body.key, value, body.index, **ttl))
    return done()


@router.get("/store/items")
async def get_item(call: Reader, key: str, namespace: str = "", refresh_ttl: bool | None = None) -> Response:
    """The item, or null. The labels of `namespace` are joined by dots."""
    labels = _within_reach(call, namespace.split(".") if namespace else ())
    item = await _use(call, lambda store: store.get(labels, key, refresh_ttl=refresh_ttl))
    return call.reply(item and item.dict())


@router.delete("/store/items", status_code=204)
async def delete_item(call: Writer, body: Address) -> Response:
    namespace = _within_reach(call, body.namespace)
    await _use(call, lambda store: store.delete(namespace, body.key))
    return done()


@router.post("/store/items/search")
async def search_items(call: Reader, body: ItemSearch) -> Response:
    prefix, options = (
        _within_reach(call, body.namespace_prefix),
        body.model_dump(exclude={"namespace_prefix"}),
    )
    return call.reply(
        {"items": [item.dict() for item in await _use(call, lambda store: store.search(prefix, **options))]}
    )


@router.post("/store/namespaces")
async def list_namespaces(call: Reader, body: NamespaceSearch) -> Response:
    options = {**body.model_dump(), "prefix": _within_reach(call, body.prefix), "suffix": tuple(body.suffix)}
    return call.reply({"namespaces": await _use(call, lambda store: store.list_namespaces(**options))})

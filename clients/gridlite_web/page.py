"""Serves the page's files. They hold no data, so they need no login."""

import zlib
from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable

from fastapi import APIRouter, Request, Response

from gridlite.errors import NotFound

_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}


def router() -> APIRouter:
    """The files are read now, so that an upgrade cannot give a browser some of each version."""
    contents = dict(_files_in(files("gridlite_web") / "static", ""))
    routes = APIRouter(include_in_schema=False)

    @routes.api_route("/", methods=["GET", "HEAD"])
    async def index(request: Request) -> Response:
        return await static(request, "index.html")

    @routes.get("/static/{name:path}")
    async def static(request: Request, name: str) -> Response:
        if (content := contents.get(name)) is None:
            raise NotFound("there is no such file")
        headers = {"ETag": f'W/"{zlib.crc32(content):x}"', "Cache-Control": "no-cache"}
        if request.headers.get("if-none-match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return Response(content, headers=headers, media_type=_TYPES[name.rpartition(".")[2]])

    return routes


def _files_in(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from _files_in(entry, f"{prefix}{entry.name}/")
        elif entry.name.rpartition(".")[2] in _TYPES:
            yield prefix + entry.name, entry.read_bytes()

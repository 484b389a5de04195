"""Puts the routes, the page and the guards together."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

import gridlite
from gridlite_web import page, shapes
from gridlite_web.guards import API, Guards, error_response
from gridlite_web.routes import cluster, events, job_actions, jobs, logins, reports
from gridlite_web.service import Service

_DESCRIPTION = """Every request has the rights that its user has at the shell.
Times are seconds since 1970, and sizes are bytes. Later versions may add keys to any object."""
_CODES = {404: "not_found", 405: "method_not_allowed"}


def make_app(service: Service) -> FastAPI:
    app = FastAPI(
        title="gridlite",
        version=gridlite.__version__,
        description=_DESCRIPTION,
        openapi_url=f"{API}/openapi.json",
        # FastAPI's own pages would load scripts from the internet.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        responses={
            "4XX": {"model": shapes.Error, "description": "The request was refused."},
            "5XX": {"model": shapes.Error, "description": "The master is away, or is busy."},
        },
        exception_handlers={RequestValidationError: _invalid, HTTPException: _unroutable},
    )
    app.state.service = service
    for part in job_actions, jobs, cluster, reports, events, logins:
        app.include_router(part.routes, prefix=API)
    app.include_router(page.router())
    app.add_middleware(Guards, service=service)
    return app


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        return error_response("invalid", "the body is not JSON", first["ctx"]["error"])
    place = ".".join(map(str, first["loc"][1:] or first["loc"]))
    is_not_json = isinstance(first.get("input"), bytes)
    hint = "send JSON, with Content-Type: application/json" if is_not_json else ""
    return error_response("invalid", f"{place[:100]}: {first['msg'][:300]}", hint)


async def _unroutable(_: Request, error: HTTPException) -> Response:
    code = _CODES.get(error.status_code, "invalid")
    response = error_response(code, error.detail, f"{API}/openapi.json lists the routes")
    response.headers.update(error.headers or {})
    return response

"""The web application that raters use.

Nothing that leaves here names an input or a system, or tells a repeat from a first showing: a
picture's address is only its place in that rater's own sequence.
"""

import logging
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from judgekit.errors import Stopped
from judgekit.study.store import IMAGES, OutOfStep, Rater, Store

Handler = Callable[[Store, Rater, dict[str, Any], bytes], Response]

_STATIC = Path(__file__).parent / "static"
_FILES = {"study.css": "text/css", "study.js": "text/javascript"}
_BODY_BYTES = 16_384
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}
_NO_SUCH_LINK = "There is nothing here. Check that you have the whole link that you were sent."

log = logging.getLogger(__name__)


class _Undo(BaseModel, strict=True, extra="forbid"):
    step: int = Field(ge=0, lt=2**31)


class _Answer(_Undo):
    answer: dict[str, int]
    seconds: float = Field(ge=0, allow_inf_nan=False)


def application(store: Store) -> Starlette:
    def route(path: str, handler: Handler, method: str = "GET") -> Route:
        return Route(f"/r/{{token}}{path}", _for_raters(store, handler), methods=[method])

    routes = [
        route("", _add_slash),
        route("/", _page),
        route("/static/{name}", _static),
        route("/study", _study),
        route("/state", _state),
        route("/image/{position:int}/{slot:int}", _image),
        route("/consent", _consent, "POST"),
        route("/answer", _answer, "POST"),
        route("/undo", _undo, "POST"),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refuse})


def _for_raters(store: Store, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
    """Every route goes through this, so none can be reached without a rater's link."""

    async def endpoint(request: Request) -> Response:
        try:
            rater = await run_in_threadpool(store.rater, request.path_params["token"])
            if rater is None:
                raise HTTPException(404)
            body = await _body(request)
            response = await run_in_threadpool(handler, store, rater, request.path_params, body)
        except OutOfStep:
            raise HTTPException(409, "This page is behind another one. Reload it.") from None
        except (ValidationError, ClientDisconnect):
            raise HTTPException(400, "This is not an answer that the page would send.") from None
        except (Stopped, OSError) as error:
            log.error(str(error))
            raise HTTPException(503, "The server cannot use its disk. Nothing was saved.") from None
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return endpoint


async def _body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _BODY_BYTES:
            raise HTTPException(413)
    return body


def _refuse(request: Request, error: Any) -> Response:
    text = _NO_SUCH_LINK if error.status_code == 404 else error.detail
    return PlainTextResponse(text, error.status_code, _HEADERS)


def _add_slash(store: Store, rater: Rater, *_: object) -> Response:
    # Relative, like every address in the page, so that it holds behind a proxy.
    return RedirectResponse(f"./{rater.token}/")


def _page(*_: object) -> Response:
    return Response((_STATIC / "study.html").read_bytes(), media_type="text/html")


def _static(store: Store, rater: Rater, path: dict[str, Any], body: bytes) -> Response:
    if path["name"] not in _FILES:
        raise HTTPException(404)
    return Response((_STATIC / path["name"]).read_bytes(), media_type=_FILES[path["name"]])


def _study(store: Store, rater: Rater, *_: object) -> Response:
    told = store.setup.model_dump(include={"title", "consent", "instructions", "questions"})
    minutes = max(1, round(rater.screens * store.setup.seconds / 60))
    return JSONResponse({**told, "rater": rater.name, "screens": rater.screens, "minutes": minutes})


def _state(store: Store, rater: Rater, *_: object) -> Response:
    place = store.place(rater)
    now, coming = (_shown(store, rater, place.position + ahead) for ahead in (0, 1))
    return JSONResponse(
        {
            "consented": bool(rater.consented),
            "step": place.step,
            "position": place.position,
            "can_undo": place.can_undo,
            "answer": place.answer,
            "screen": now,
            "coming": coming and [*coming["results"], *(url for _, url in coming["given"])],
        }
    )


def _shown(store: Store, rater: Rater, position: int) -> dict[str, Any] | None:
    screen = store.screen(rater, position) if rater.consented else None
    if screen is None:
        return None
    urls = (f"image/{position}/{slot}" for slot in range(len(screen.files)))
    return {
        "results": [next(urls) for _ in screen.results],
        "given": [(label, next(urls)) for label, _ in screen.given],
        "texts": screen.texts,
    }


def _image(store: Store, rater: Rater, path: dict[str, Any], body: bytes) -> Response:
    _require_consent(rater)
    screen = store.screen(rater, path["position"])
    if screen is None or path["slot"] >= len(screen.files):
        raise HTTPException(404)
    # Not a FileResponse: its date and ETag would mark a repeat.
    data = (store.folder / IMAGES / Path(screen.files[path["slot"]]).name).read_bytes()
    return Response(
        data, headers={"Cache-Control": "private, max-age=600"}, media_type="image/jpeg"
    )


def _consent(store: Store, rater: Rater, *_: object) -> Response:
    store.consent(rater)
    return _state(store, store.rater(rater.token) or rater)


def _answer(store: Store, rater: Rater, path: dict[str, Any], body: bytes) -> Response:
    _require_consent(rater)
    sent = _Answer.model_validate_json(body)
    offered = {q.dimension: {each.value for each in q.options} for q in store.setup.questions}
    if sent.answer.keys() != offered.keys() or any(
        value not in offered[name] for name, value in sent.answer.items()
    ):
        raise HTTPException(400, "Every question needs one of the answers that it offers.")
    store.record(rater, sent.step, sent.answer, sent.seconds)
    return _state(store, rater)


def _undo(store: Store, rater: Rater, path: dict[str, Any], body: bytes) -> Response:
    store.record(rater, _Undo.model_validate_json(body).step, None, None)
    return _state(store, rater)


def _require_consent(rater: Rater) -> None:
    if not rater.consented:
        raise HTTPException(403, "Consent comes first.")

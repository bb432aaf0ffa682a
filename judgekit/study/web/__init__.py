"""The web application that raters use."""

from starlette.applications import Starlette
from starlette.exceptions import HTTPException

from judgekit.study.store import Store
from judgekit.study.web.joining import joining_routes
from judgekit.study.web.rating import rating_routes
from judgekit.study.web.replies import headers_for, refuse


def application(store: Store) -> Starlette:
    routes = rating_routes(store)
    if store.setup.crowd:
        routes += joining_routes(store, store.setup.crowd)
    app = Starlette(routes=routes, exception_handlers={HTTPException: refuse})
    app.state.headers = headers_for(store.setup)
    return app

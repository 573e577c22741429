"""The web application of `mindc serve`. One thread runs the model, and the event loop the rest."""

import asyncio
import contextlib
import hmac
import json
import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from mindc._errors import InputError
from mindc.llm._model import LanguageModel
from mindc.llm._protocol import Json, Request, error_body
from mindc.llm._scheduler import Job, Scheduler

LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")
_UPLOAD_SECONDS = 60


def _respond(body: Json, status: int = 200, headers: Any = None) -> Response:
    return Response(json.dumps(body), status, headers, "application/json")


def _respond_to_error(request: HttpRequest, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status = error.status_code
        return _respond(error_body(status, error.detail), status, error.headers)
    status = 400 if isinstance(error, InputError | ClientDisconnect) else 500
    return _respond(error_body(status, str(error)), status)


class _Worker:
    """Runs steps for as long as there is work."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._has_work = scheduler, threading.Event()
        self._is_stopping = False
        self._thread = threading.Thread(target=self._run, name="mindc serve", daemon=True)

    def _run(self) -> None:
        while not self._is_stopping and self._has_work.wait():
            self._has_work.clear()
            self._scheduler.run_until(lambda: self._scheduler.is_idle or self._is_stopping)

    def submit(self, job: Job) -> None:
        self._scheduler.submit(job)
        self._has_work.set()

    @contextlib.asynccontextmanager
    async def lifespan(self, application: Starlette) -> AsyncIterator[None]:
        self._thread.start()
        yield
        self._is_stopping = True
        self._has_work.set()
        self._thread.join()


class _Exchange:
    """Runs a request's jobs and sends their results, until they end or the client goes."""

    def __init__(self, request: Request, worker: _Worker) -> None:
        self._request, self._worker = request, worker
        self._has_news = asyncio.Event()

    async def run(self, scope: Scope, receive: Receive, send: Send) -> None:
        loop = asyncio.get_running_loop()
        for job in self._request.jobs:
            job.notify = lambda: loop.is_closed() or loop.call_soon_threadsafe(self._has_news.set)
            self._worker.submit(job)
        replying = (
            self._stream(send) if self._request.streams else self._answer(scope, receive, send)
        )
        # Once the body has been read, the only message to come says that the client has gone.
        reply, leaving = asyncio.ensure_future(replying), asyncio.ensure_future(receive())
        try:
            await asyncio.wait([reply, leaving], return_when=asyncio.FIRST_COMPLETED)
            if reply.done():
                reply.result()
        finally:
            reply.cancel()
            leaving.cancel()
            for job in self._request.jobs:
                job.cancel()

    async def _news(self) -> None:
        await self._has_news.wait()
        self._has_news.clear()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        while not all(job.is_finished for job in self._request.jobs):
            await self._news()
        try:
            response = _respond(self._request.answer())
        except Exception as error:
            response = _respond(error_body(500, str(error)), 500)
        await response(scope, receive, send)

    async def _stream(self, send: Send) -> None:
        async def emit(data: str, is_last: bool = False) -> None:
            event = f"data: {data}\n\n".encode()
            await send({"type": "http.response.body", "body": event, "more_body": not is_last})

        headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        async for message in self._chunks():
            await emit(json.dumps(message))
        await emit("[DONE]", is_last=True)

    async def _chunks(self) -> AsyncIterator[Json]:
        request = self._request
        sent = dict.fromkeys(range(len(request.jobs)), 0)
        while True:
            for index, first in list(sent.items()):
                job = request.jobs[index]
                # In this order, since the worker may add a token meanwhile.
                is_last, end = job.is_finished, len(job.reported)
                if job.error is not None:
                    yield error_body(500, str(job.error))
                    return
                if is_last or end > first:
                    yield request.chunk(index, first, end, is_last)
                sent[index] = end
                if is_last:
                    del sent[index]
            if not sent:
                break
            await self._news()
        if request.streams_usage:
            yield request.usage_chunk()


class Service:
    def __init__(
        self,
        model: LanguageModel,
        name: str,
        max_requests: int,
        max_request_bytes: int,
        api_key: str | None,
        hosts: Sequence[str] | None,
    ) -> None:
        self._model, self._name, self._api_key, self._hosts = model, name, api_key, hosts
        self._max_requests, self._max_request_bytes = max_requests, max_request_bytes
        self._admitted = 0
        self._worker = _Worker(model._scheduler)

    def _check_caller(self, http: HttpRequest) -> None:
        # Any web page can send requests to localhost, or point its own name at it.
        if "origin" in http.headers and self._api_key is None:
            raise HTTPException(403, "a web page may call this server only if it has an API key")
        if self._hosts is not None and http.url.hostname not in self._hosts:
            raise HTTPException(403, f"this server answers only to {', '.join(self._hosts)}")
        given = http.headers.get("authorization", "").encode("latin-1")
        if self._api_key and not hmac.compare_digest(given, f"Bearer {self._api_key}".encode()):
            raise HTTPException(401, "the API key is missing or wrong")

    @contextlib.contextmanager
    def _places(self, count: int) -> Iterator[None]:
        if self._admitted + count > self._max_requests:
            message = f"the server is full: it takes {self._max_requests} sequences at a time"
            raise HTTPException(429, message, {"retry-after": "1"})
        self._admitted += count
        try:
            yield
        finally:
            self._admitted -= count

    async def _body(self, http: HttpRequest) -> Any:
        body = bytearray()
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                async for part in http.stream():
                    body += part
                    if len(body) > self._max_request_bytes:
                        raise HTTPException(
                            413, f"the request is over {self._max_request_bytes} bytes"
                        )
            return json.loads(body)
        except TimeoutError:
            raise HTTPException(
                408, f"the request took over {_UPLOAD_SECONDS} s to arrive"
            ) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"the request is not JSON: {error}") from None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = HttpRequest(scope, receive)
        self._check_caller(http)
        with self._places(1):
            is_chat = http.url.path.endswith("/chat/completions")
            request = Request(await self._body(http), is_chat, self._name)
            if request.choice_count > self._max_requests:
                raise InputError(f"a request may ask for at most {self._max_requests} choices")
            with self._places(request.choice_count - 1):
                await run_in_threadpool(request.prepare, self._model)
                await _Exchange(request, self._worker).run(scope, receive, send)

    async def _models(self, http: HttpRequest) -> Response:
        self._check_caller(http)
        entry = {"id": self._name, "object": "model", "created": 0, "owned_by": "mindc"}
        if "name" not in http.path_params:
            return _respond({"object": "list", "data": [entry]})
        if http.path_params["name"] != self._name:
            raise HTTPException(404, f"the only model is {self._name}")
        return _respond(entry)

    async def _health(self, http: HttpRequest) -> Response:
        return _respond({"status": "ok", "sequences": self._admitted})

    def application(self) -> Starlette:
        routes = [
            Route("/v1/chat/completions", self, methods=["POST"]),
            Route("/v1/completions", self, methods=["POST"]),
            Route("/v1/models", self._models),
            Route("/v1/models/{name:path}", self._models),
            Route("/health", self._health),
        ]
        errors: Any = [HTTPException, InputError, ClientDisconnect, Exception]
        handlers = dict.fromkeys(errors, _respond_to_error)
        return Starlette(routes=routes, exception_handlers=handlers, lifespan=self._worker.lifespan)

"""The three vendors' file and batch APIs. Rows are answered, and so paid for, on submission."""

import json
import re
from dataclasses import dataclass, field

from tests.standins.outcomes import DROP, Raw

MISSING = Raw({"error": {"code": 404, "message": "No such object"}}, 404)
FULL = Raw({"error": {"code": 429, "message": "Too many requests are queued"}}, 429)


@dataclass
class Job:
    id: str
    format: str
    tag: str = ""
    upload: str = ""
    results: dict[str, str] = field(default_factory=dict)
    """Result files, by the field that names them."""
    cancelled: bool = False
    error: str = ""
    """Set it to make the whole job fail."""
    error_code: str | None = None
    rows: int = 0


def route(server, method, path, headers, body):
    for wanted, pattern, handler in ROUTES:
        if wanted == method and (match := re.fullmatch(pattern, path)):
            try:
                reply = handler(server, headers, body, *match.groups())
            except KeyError:
                return MISSING
            return reply if isinstance(reply, Raw) else Raw(reply)
    return MISSING


def _store(server, content):
    name = f"file{next(server.ids)}"
    server.files[name] = content
    return name


def _has_room(server, rows):
    queued = sum(job.rows for job in server.jobs.values() if _running(server, job))
    room = server.queue_rows is None or queued + rows <= server.queue_rows
    server.turned_away += not room
    return room


def _start(server, wire_format, rows, tag="", upload=""):
    job = Job(f"job{next(server.ids)}", wire_format, tag, upload, rows=len(rows))
    server.submitted += 1
    return job


def _finish(server, job, **files):
    for name, rows in files.items():
        if rows:
            # Vendors promise no order.
            lines = "".join(json.dumps(row) + "\n" for row in reversed(rows))
            job.results[name] = _store(server, lines.encode())
    server.jobs[job.id] = job
    return job.id


def _running(server, job):
    return server.hold_batches and not job.cancelled and not job.error


def _rows(server, name):
    return list(map(json.loads, server.files[name].splitlines()))


def _download(server, headers, body, name):
    return Raw(server.files[name], headers={"content-type": "application/octet-stream"})


def _delete_file(server, headers, body, name):
    del server.files[name]
    return {"id": name, "object": "file", "deleted": True}


def _cancel(server, headers, body, name):
    server.jobs[name].cancelled = True
    return {"id": name, "processing_status": "canceling"}


def _openai_upload(server, headers, body):
    boundary = headers["content-type"].partition("boundary=")[2].encode()
    part = next(part for part in body.split(b"--" + boundary) if b"filename=" in part[:200])
    return {"id": _store(server, part.partition(b"\r\n\r\n")[2][:-2]), "object": "file"}


def _openai_create(server, headers, body):
    asked = json.loads(body)
    rows = _rows(server, asked["input_file_id"])
    job = _start(server, "openai", rows, asked["metadata"]["judgekit"], asked["input_file_id"])
    if not _has_room(server, len(rows)):  # OpenAI accepts the job, and then fails it
        job.error, job.error_code, rows = "Enqueued token limit reached", "token_limit_exceeded", []
    good, bad = [], []
    for row in rows:
        reply = server.answer("openai", row["body"]["model"], row["body"], headers, batch=True)
        result = {"response": {"status_code": reply.status, "body": reply.body}, "error": None}
        if reply is DROP:
            result = {"response": None, "error": {"code": "batch_expired", "message": "Expired"}}
        (good if reply.status == 200 else bad).append({"custom_id": row["custom_id"], **result})
    name = _finish(server, job, output_file_id=good, error_file_id=bad)
    return _openai_job(server, headers, body, name)


def _openai_job(server, headers, body, name):
    job = server.jobs[name]
    fields = {"id": name, "input_file_id": job.upload, "metadata": {"judgekit": job.tag}}
    if job.error:
        error = {"message": job.error, "code": job.error_code}
        return {**fields, "status": "failed", "errors": {"data": [error]}}
    if _running(server, job):
        return {**fields, "status": "in_progress"}
    return {**fields, **job.results, "status": "cancelled" if job.cancelled else "completed"}


def _openai_list(server, headers, body):
    jobs = [_openai_job(server, headers, body, name) for name in reversed(list(server.jobs))]
    return {"object": "list", "data": jobs, "has_more": False}


def _anthropic_create(server, headers, body):
    requests = json.loads(body)["requests"]
    if not _has_room(server, len(requests)):
        return FULL
    job, rows = _start(server, "anthropic", requests), []
    for row in requests:
        asked = row["params"]
        reply = server.answer("anthropic", asked["model"], asked, headers, batch=True)
        results = {0: {"type": "expired"}, 200: {"type": "succeeded", "message": reply.body}}
        result = results.get(reply.status, {"type": "errored", "error": reply.body})
        rows.append({"custom_id": row["custom_id"], "result": result})
    return _anthropic_job(server, headers, body, _finish(server, job, results=rows))


def _anthropic_job(server, headers, body, name):
    job = server.jobs[name]
    if _running(server, job):
        counts = {"processing": job.rows}
        return {"id": name, "processing_status": "in_progress", "request_counts": counts}
    url = f"{server.url}/v1/messages/batches/{name}/results"
    counts = {"succeeded": job.rows}
    return {"id": name, "processing_status": "ended", "results_url": url, "request_counts": counts}


def _anthropic_list(server, headers, body):
    jobs = [_anthropic_job(server, headers, body, name) for name in reversed(list(server.jobs))]
    return {"data": jobs, "has_more": False}


def _anthropic_results(server, headers, body, name):
    return _download(server, headers, body, server.jobs[name].results["results"])


def _delete_job(server, headers, body, name):
    job = server.jobs[name]
    if job.format == "anthropic":
        if _running(server, job):
            return Raw({"error": {"message": "The batch has not ended"}}, 400)
        del server.files[job.results["results"]]
    del server.jobs[name]
    return {"id": name}


def _gemini_open_upload(server, headers, body):
    return Raw({}, headers={"x-goog-upload-url": f"{server.url}/chunks/{_store(server, b'')}"})


def _gemini_chunk(server, headers, body, name):
    server.files[name] += body
    status = "final" if "finalize" in headers["x-goog-upload-command"] else "active"
    return Raw({"file": {"name": f"files/{name}"}}, headers={"x-goog-upload-status": status})


def _gemini_create(server, headers, body, model):
    asked = json.loads(body)["batch"]
    upload = asked["inputConfig"]["fileName"].removeprefix("files/")
    requests = _rows(server, upload)
    if not _has_room(server, len(requests)):
        return FULL
    job, rows = _start(server, "gemini", requests, asked["displayName"], upload), []
    for row in requests:
        reply = server.answer("gemini", model, row["request"], headers, batch=True)
        if reply is not DROP:
            result = {"response": reply.body} if reply.status == 200 else reply.body
            rows.append({"key": row["key"], **result})
    return _gemini_job(server, headers, body, _finish(server, job, responsesFile=rows))


def _gemini_job(server, headers, body, name):
    job = server.jobs[name]
    state = "FAILED" if job.error else "RUNNING" if _running(server, job) else "SUCCEEDED"
    metadata = {"displayName": job.tag, "state": f"BATCH_STATE_{state}"}
    if state == "SUCCEEDED":
        metadata["output"] = {key: f"files/{file}" for key, file in job.results.items()}
    return {"name": f"batches/{name}", "metadata": metadata}


def _gemini_list(server, headers, body):
    return {"operations": [_gemini_job(server, headers, body, name) for name in list(server.jobs)]}


def _by_vendor(openai, gemini):
    """Both keep their batches under /v1/batches."""

    def handle(server, headers, *rest):
        google = "google-genai" in headers.get("user-agent", "")
        return (gemini if google else openai)(server, headers, *rest)

    return handle


ROUTES = [
    ("POST", r"/v1/files", _openai_upload),
    ("POST", r"/v1/batches", _openai_create),
    ("GET", r"/v1\w*/batches", _by_vendor(_openai_list, _gemini_list)),
    ("GET", r"/v1\w*/batches/(\w+)", _by_vendor(_openai_job, _gemini_job)),
    ("GET", r"/v1\w*/files/(\w+)(?:/content|:download)", _download),
    ("DELETE", r"/v1\w*/files/(\w+)", _delete_file),
    ("POST", r"/v1\w*(?:/messages)?/batches/(\w+)[/:]cancel", _cancel),
    ("DELETE", r"/v1\w*(?:/messages)?/batches/(\w+)", _delete_job),
    ("POST", r"/v1/messages/batches", _anthropic_create),
    ("GET", r"/v1/messages/batches", _anthropic_list),
    ("GET", r"/v1/messages/batches/(\w+)", _anthropic_job),
    ("GET", r"/v1/messages/batches/(\w+)/results", _anthropic_results),
    ("POST", r"/upload/v1\w*/files", _gemini_open_upload),
    ("POST", r"/chunks/(\w+)", _gemini_chunk),
    ("POST", r"/v1\w*/models/(.+):batchGenerateContent", _gemini_create),
]

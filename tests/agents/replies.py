"""Replies as they go over the wire."""

import json

from bfclkit.testing import Raw


def completion(message, finish_reason="stop", **fields):
    return Raw(200, {"choices": [{"message": message, "finish_reason": finish_reason}], **fields})


def error(status, message, **fields):
    return Raw(status, {"error": {"message": message, **fields}})


def stream(*events):
    lines = (e if isinstance(e, str) else f"data: {json.dumps(e)}" for e in events)
    return Raw(200, "\r\n\r\n".join(lines) + "\r\n\r\n", {"Content-Type": "text/event-stream"})


def delta(finish_reason=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def in_turn(*answers):
    remaining = list(answers)
    return lambda request: remaining.pop(0) if len(remaining) > 1 else remaining[0]

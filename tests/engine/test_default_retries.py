"""What a RetryPolicy tries again, unless it is told otherwise."""

import socket
from urllib.error import HTTPError, URLError

import httpx
import pytest
import requests

from rotonda.types import RetryPolicy


def refusals(status, headers):
    reply = requests.Response()
    reply.status_code, reply.headers = status, headers
    yield requests.HTTPError(response=reply)
    yield httpx.HTTPStatusError("", request=None, response=httpx.Response(status, headers=headers))
    yield HTTPError("", status, "", headers, None)


PASSING = [
    requests.ConnectionError(),
    requests.ReadTimeout(),
    requests.exceptions.ChunkedEncodingError(),
    httpx.ConnectError(""),
    URLError(ConnectionRefusedError()),
    URLError(socket.gaierror()),
    TimeoutError(),
    *refusals(503, {}),
    *refusals(429, {"Retry-After": "1"}),
]
LASTING = [
    requests.exceptions.MissingSchema(),
    URLError("unknown url type: htp"),
    URLError(FileNotFoundError(2, "No such file", "notes.txt")),
    FileNotFoundError(),
    *refusals(404, {}),
    *refusals(429, {}),
]


@pytest.mark.parametrize("error", PASSING + LASTING, ids=repr)
def test_the_networks_errors_are_tried_again_and_the_programs_are_not(error):
    assert RetryPolicy().retry_on(error) == (error in PASSING)

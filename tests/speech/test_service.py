"""Runs examples/service.py on a free port of the loopback interface."""

import json
import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("fastapi")
pytest.importorskip("uvicorn")

SCRIPT = Path(__file__).resolve().parents[2] / "examples" / "service.py"
EXAMPLE = runpy.run_path(str(SCRIPT))


@pytest.fixture(scope="module")
def post():
    command = [sys.executable, SCRIPT, "--port", "0"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as server:
        try:
            ports = (re.search(r"http://127\.0\.0\.1:(\d+)", line) for line in server.stderr)
            port = int(next(filter(None, ports))[1])

            def request(body, query=""):
                with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                    connection.request("POST", f"/score{query}", body)
                    response = connection.getresponse()
                    return response.status, json.load(response)

            yield request
        finally:
            server.terminate()
        assert "Traceback" not in server.stderr.read()


def test_concurrent_answers_are_each_their_own(post):
    verifier, rng = EXAMPLE["demo_verifier"](), np.random.default_rng(1)
    utterances = [rng.normal(size=(n, 13)).astype("<f4") for n in rng.integers(1, 3000, 96)]
    queries = ["", "?speaker=alice", "?speaker=bob"] * 32
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(post, [frames.tobytes() for frames in utterances], queries))
    for frames, query, answer in zip(utterances, queries, answers, strict=True):
        scores = zip(verifier.speakers, verifier.score([frames])[0], strict=True)
        expected = {name: score for name, score in scores if name in query or not query}
        assert answer == (200, {"frames": len(frames), "scores": pytest.approx(expected, abs=1e-5)})


def test_bad_input_is_the_clients_fault(post):
    frames = np.zeros((4, 13), "<f4")
    good = frames.tobytes()
    frames[2, 5] = np.inf
    too_much = bytes(EXAMPLE["MAX_BYTES"] + 1)
    doubles = np.random.default_rng(0).normal(size=(3, 13))
    for body, query, status, detail in [
        (doubles.tobytes(), "", 422, "float64"),
        (doubles.astype("f4").astype("f8").tobytes(), "?speaker=bob", 422, "float64"),
        (doubles.round().tobytes(), "", 422, "float64"),
        (b"", "", 400, "whole frames of 13"),
        (good[:-4], "", 400, "whole frames of 13"),
        (good, "?speaker=carol", 404, "no such speaker"),
        (frames.tobytes(), "", 422, "row 2, column 5 is inf"),
        (frames.tobytes(), "?speaker=bob", 422, "row 2, column 5 is inf"),
        (too_much, "", 413, "at most"),
        (iter([too_much[:1000], too_much[1000:]]), "", 413, "at most"),
    ]:
        found, answer = post(body, query)
        assert found == status
        assert detail in answer["detail"]
    assert post(good)[0] == 200

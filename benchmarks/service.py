"""Throughput and latency of examples/service.py on gmmrs, beside the same service on NumPy.

python benchmarks/service.py [--speakers 1000] [-k 512] [--frames 300] [--requests 400]

Each server is started here on loopback. The clients share the machine with it.
"""

import argparse
import multiprocessing
import runpy
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import uvicorn
from threadpoolctl import threadpool_limits
from verification import NumpyVerifier, generate

import gmmrs

EXAMPLE = runpy.run_path(str(Path(__file__).resolve().parents[1] / "examples" / "service.py"))


@contextmanager
def serving(verifier, threads):
    """The port of a forked server, in which one call may use this many threads."""

    def serve():
        gmmrs.set_num_threads(threads)
        threadpool_limits(threads)
        config = uvicorn.Config(EXAMPLE["create_app"](verifier), log_level="warning")
        uvicorn.Server(config).run([listener])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = multiprocessing.get_context("fork").Process(target=serve)
        server.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.kill()
            server.join()


def measure(port, path, bodies, clients, requests):
    """Requests a second, and the 99th percentile of latency in milliseconds."""

    def client(first):
        latencies = []
        with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            for index in range(first, requests, clients):
                start = time.perf_counter()
                connection.request("POST", path, bodies[index % len(bodies)])
                response = connection.getresponse()
                answer = response.read()
                latencies.append(time.perf_counter() - start)
                assert response.status == 200, answer
        return latencies

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        latencies = np.concatenate(list(pool.map(client, range(clients))))
    return requests / (time.perf_counter() - start), 1e3 * np.percentile(latencies, 99)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speakers", type=int, default=1000)
    parser.add_argument("-k", type=int, default=512)
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--requests", type=int, default=400)
    parser.add_argument("--clients", type=int, default=4)
    parser.add_argument("--threads", type=int, default=1, help="of gmmrs and of BLAS, for a call")
    settings = parser.parse_args()
    verifier = generate(settings.speakers, settings.k)
    bodies = [verifier.ubm.sample(settings.frames, i).astype("<f4").tobytes() for i in range(16)]
    for name, model in [("gmmrs", verifier), ("NumPy", NumpyVerifier(verifier))]:
        with serving(model, settings.threads) as port:
            for job, path, requests in [
                ("one claim", "/score?speaker=0", 4 * settings.requests),
                ("all speakers", "/score", settings.requests),
            ]:
                measure(port, path, bodies, settings.clients, 4 * settings.clients)
                rate, p99 = measure(port, path, bodies, settings.clients, requests)
                print(f"{name}  {job:12} {rate:7.0f} requests/s   p99 {p99:6.1f} ms")


if __name__ == "__main__":
    main()

"""A speaker verification service. It needs `pip install fastapi uvicorn`.

    python examples/service.py [VERIFIER] [--port 8000]
    curl --data-binary @frames.f32 'http://127.0.0.1:8000/score?speaker=alice'

A request's body is frames of little-endian float32, one after the other. The answer has the score
of the claimed speaker or, without a claim, of every speaker. docs/service.md covers deployment.
"""

import argparse
import os

import numpy as np
import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

import gmmrs

# A little over a minute of 39-dimensional frames.
MAX_BYTES = 1 << 20
# No real frame is so many standard deviations from the mean of the background model.
MAX_DEVIATIONS = 1000


def create_app(verifier=None):
    """The service for a verifier: by default, the one in the file that $VERIFIER names."""
    verifier = verifier or gmmrs.load(os.environ["VERIFIER"])
    if not hasattr(verifier, "speakers"):
        raise SystemExit("the service needs a verifier; `gmmrs enroll` makes one from a mixture")
    speakers, width = set(verifier.speakers), verifier.ubm.n_features
    ubm = verifier.ubm
    centre = ubm.weights @ ubm.means
    spread = np.sqrt(ubm.weights @ (ubm.variances + (ubm.means - centre) ** 2))
    lowest, highest = centre - MAX_DEVIATIONS * spread, centre + MAX_DEVIATIONS * spread
    app = FastAPI()

    def check_is_float32(frames):
        """Read as float32, the low half of a float64 is random bits, or zero if it is round."""
        values = frames.ravel()
        low_halves_are_zero = np.count_nonzero(values) > 8 and not values[::2].any()
        is_far = np.isfinite(frames) & ((frames < lowest) | (frames > highest))
        if low_halves_are_zero or is_far.any():
            raise ValueError("these are not frames of little-endian float32; are they float64?")

    def scores_of(frames, speaker):
        check_is_float32(frames)
        if speaker is None:
            return dict(zip(verifier.speakers, verifier.score([frames])[0].tolist(), strict=True))
        return {speaker: verifier.score_trials([frames], [(speaker, 0)]).item()}

    @app.post("/score")
    async def score(request: Request, speaker: str | None = None):
        body = await read_body(request)
        if speaker is not None and speaker not in speakers:
            raise HTTPException(404, "no such speaker is enrolled")
        if not body or len(body) % (4 * width):
            raise HTTPException(400, f"the body must be whole frames of {width} float32 values")
        frames = np.frombuffer(body, "<f4").reshape(-1, width)
        try:
            # Scoring releases the GIL, so the threads share the verifier and run in parallel.
            scores = await run_in_threadpool(scores_of, frames, speaker)
        except ValueError as error:
            raise HTTPException(422, str(error)) from None
        return JSONResponse({"frames": len(frames), "scores": scores})

    return app


async def read_body(request):
    """Counts the bytes as they come, since a request need not declare its length."""
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BYTES:
                raise HTTPException(413, f"the body may have at most {MAX_BYTES} bytes")
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    return body


def demo_verifier():
    rng = np.random.default_rng(0)
    ubm = gmmrs.Trainer(16, seed=0).fit(rng.normal(size=(5000, 13)))
    recordings = {"alice": rng.normal(0.3, 1, (500, 13)), "bob": rng.normal(-0.3, 1, (500, 13))}
    return gmmrs.Verifier.enroll(ubm, recordings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="A speaker verification service.")
    parser.add_argument("verifier", nargs="?", help="by default, alice and bob in 13 dimensions")
    parser.add_argument("--port", type=int, default=8000)
    arguments = parser.parse_args()
    app = create_app(gmmrs.load(arguments.verifier) if arguments.verifier else demo_verifier())
    uvicorn.run(app, host="127.0.0.1", port=arguments.port, limit_concurrency=256)

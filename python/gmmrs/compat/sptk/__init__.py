"""SPTK 4.4's `gmm`, `gmmp`, `lbg` and `vc`. docs/sptk.md lists the differences."""

import getopt
import math
import sys
import warnings

from ..._base.errors import EXPECTED, describe
from .options import Number, Option, Program, parse, usage

_COUNT = Number(whole=True, least=1)
_ORDER = Number(whole=True, least=0, add=1)
_AMOUNT = Number(whole=False, least=0)

_LENGTH = {
    "l": Option("length", "length of a vector", _COUNT, 26),
    "m": Option("length", "order of a vector, which is its length less 1", _ORDER),
}
_MODEL = {
    **_LENGTH,
    "k": Option("components", "number of components", _COUNT, 16),
    "f": Option("full", "covariance matrices, not variances"),
}

PROGRAMS = {
    "gmm": Program(
        "train a Gaussian mixture model",
        "[infile]",
        {
            **_MODEL,
            "B": Option("blocks", "sizes of the covariance's blocks", _COUNT, None, math.inf),
            "i": Option("iterations", "most iterations", _COUNT, 20),
            "d": Option("threshold", "least gain in mean log-likelihood", _AMOUNT, 1e-5),
            "w": Option("weight_floor", "weight floor", _AMOUNT, 1e-5),
            "v": Option("variance_floor", "variance floor", _AMOUNT, 1e-6),
            "U": Option("start", "file of the model to start from", str),
            "M": Option("alpha", "strength of that model as a MAP prior", _AMOUNT, 0.0),
            "S": Option("total_file", "file for the total log-likelihood", str),
            "V": Option("verbose", "report each iteration"),
        },
    ),
    "gmmp": Program("log-likelihood of each vector", "gmmfile [infile]", _MODEL),
    "lbg": Program(
        "design a codebook by the Linde-Buzo-Gray algorithm",
        "[infile]",
        {
            **_LENGTH,
            "s": Option("seed", "seed", Number(True), 1),
            "e": Option("size", "size of the codebook", Number(True, 2), 256),
            "C": Option("start", "file of the codebook to start from", str),
            "I": Option("index_file", "file for each vector's codeword index", str),
            "S": Option("distance_file", "file for the mean squared distance", str),
            "n": Option("min_rows", "least vectors in a cluster", _COUNT, 1),
            "i": Option("passes", "most passes at each size", _COUNT, 1000),
            "d": Option("threshold", "least relative change of the distance", _AMOUNT, 1e-5),
            "r": Option("perturb", "scale of a split", Number(False, math.ulp(0)), 1e-5),
        },
    ),
    "vc": Program(
        "convert a voice with a model of joint features",
        "gmmfile [infile]",
        {
            **_MODEL,
            "L": Option("target_length", "length of a target vector [as -l]", _COUNT),
            "M": Option("target_length", "order of a target vector", _ORDER),
            "d": Option("window", "coefficients of one more window", Number(False), None, math.inf),
            "D": Option("window", "file of one more window", str),
            "r": Option("window", "half-widths of one or two regression windows", _COUNT, None, 1),
            "magic": Option("magic", "first value of the frames to skip", Number(False)),
        },
    ),
}


def main(name: str, arguments: list[str]) -> int:
    program = PROGRAMS[name]
    warnings.showwarning = lambda text, *_, **__: print(f"{name}: warning: {text}", file=sys.stderr)
    try:
        settings = parse(program, arguments)
        if settings is None:
            print(usage(name, program))
        else:
            from . import programs

            getattr(programs, name)(settings)
    except getopt.GetoptError as error:
        print(f"{name}: {error}!\n\n{usage(name, program)}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        raise
    except EXPECTED as error:
        print(f"{name}: {describe(error)}!", file=sys.stderr)
        return 1
    return 0

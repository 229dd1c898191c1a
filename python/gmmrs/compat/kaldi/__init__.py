"""Kaldi's GMM programs. docs/kaldi.md lists them and the differences."""

import shlex
import warnings
from importlib import import_module

from ..._base.errors import EXPECTED, describe
from .catalogue import PROGRAMS as PROGRAMS
from .job import Job, say
from .options import parse, usage


def main(name: str, arguments: list[str]) -> int:
    program = PROGRAMS[name]
    job = Job(name=name, full=program.full)
    warnings.showwarning = lambda text, *_, **__: job.warn(str(text))
    try:
        options, operands = parse(program, arguments)
        vars(job).update(options)
        if job.print_args and not job.help:
            say(shlex.join([name, *arguments]))
        if job.help or not program.takes(len(operands)):
            say(usage(name, program))
            return 0 if job.help else 1

        from .overwriting import spare_inputs

        spare_inputs(program.roles(operands, options))
        module, function = program.function.split(".")
        return getattr(import_module(f".{module}", __name__), function)(job, *operands) or 0
    except BrokenPipeError:
        raise
    except EXPECTED as error:
        job.log(describe(error), "ERROR")
        return 255

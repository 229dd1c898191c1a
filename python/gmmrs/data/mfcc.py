"""From sound to features. soundfile decodes, and kaldi-native-fbank computes the cepstra."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._base.arrays import Floats
from .._base.errors import describe
from .._base.extras import require
from .recordings import Clip, Recording

# Kaldi's default.
CEPSTRA = 13
# Kaldi's filters span the band of 16 kHz speech. Below the least, some would be empty.
_LEAST_BANDWIDTH = 2000
_MOST_BANDWIDTH = 8000
_MOST_RATE = 768_000
_FRAMES_PER_SECOND = 100
# Samples are on the scale of 16-bit integers, as in Kaldi.
_FULL_SCALE = 32768
# Floats should lie within ±1. Up to this, their spectrum still fits float32.
_LARGEST_SAMPLE = 1e8
# A frame whose C0 is within this of the dither's, which is 5 dB, holds nothing else.
_BLANK_MARGIN = 5.5
_BLOCK_SAMPLES = 1 << 16
_FIRST_COLUMN = re.compile(r"mfcc0_(\d+)Hz")

T = TypeVar("T")


class Cepstra(NamedTuple):
    """The static features of one clip. Frame t stands for the `step` after `start + t × step`."""

    frames: Floats
    is_blank: NDArray[np.bool_]
    """Which frames are digital silence, such as padding, and so say nothing of the channel."""
    start: float
    step: float
    recording_seconds: float

    def seconds(self, frame: int) -> float:
        """When a frame starts in the recording."""
        return min(round(self.start + frame * self.step, 6), self.recording_seconds)


@dataclass(frozen=True)
class Mfcc:
    """13 cepstra from C0 on, of 25 ms every 10 ms, with their deltas and accelerations.

    The filters end at `bandwidth` hertz whatever the sample rate, so nothing is resampled.
    """

    bandwidth: int

    def __post_init__(self) -> None:
        if not _LEAST_BANDWIDTH <= self.bandwidth <= _MOST_BANDWIDTH:
            limits = f"{_LEAST_BANDWIDTH} to {_MOST_BANDWIDTH} Hz"
            raise ValueError(f"the features' bandwidth must be {limits}, not {self.bandwidth}")

    @classmethod
    def suiting(cls, recordings: Sequence[Recording]) -> Self:
        """The widest band that all the recordings have. One command speaks for the others."""
        files = [recording for recording in recordings if not recording.is_command]
        commands = [recording for recording in recordings if recording.is_command]
        bandwidths = [_MOST_BANDWIDTH]
        for recording in files + commands:
            # What is wrong with a recording is told when it is read.
            with suppress(ValueError), _opened(recording) as sound:
                bandwidths.append(sound.samplerate // 2)
                if recording.is_command:
                    break
        return cls(min(band for band in bandwidths if band >= _LEAST_BANDWIDTH))

    @classmethod
    def of_columns(cls, names: Sequence[str] | None) -> Self | None:
        """The settings that gave columns of these names, if any did."""
        first = _FIRST_COLUMN.fullmatch(names[0]) if names else None
        if first is None:
            return None
        settings = cls(int(first[1]))
        return settings if settings.columns == tuple(names or ()) else None

    @property
    def columns(self) -> tuple[str, ...]:
        """The features' names. A mixture keeps them, and so remembers these settings."""
        kinds = ("mfcc", "delta", "accel")
        return tuple(f"{kind}{i}_{self.bandwidth}Hz" for kind in kinds for i in range(CEPSTRA))

    def read(self, recordings: Iterable[Recording]) -> Iterator[tuple[Clip, Cepstra | ValueError]]:
        """Each clip with its cepstra, or with the reason that it has none."""
        for found in _in_threads(self._read_recording, recordings):
            yield from found

    def _read_recording(self, recording: Recording) -> list[tuple[Clip, Cepstra | ValueError]]:
        found: list[tuple[Clip, Cepstra | ValueError]] = []
        try:
            with _opened(recording) as sound:
                self._check_rate(sound.samplerate)
                for clip in recording.clips:
                    try:
                        found.append((clip, self._cepstra(sound, clip)))
                    except ValueError as error:
                        found.append((clip, error))
        except ValueError as error:
            found += [(clip, error) for clip in recording.clips[len(found) :]]
        return found

    def _check_rate(self, rate: int) -> None:
        if not 2 * self.bandwidth <= rate <= _MOST_RATE:
            needed = f"{2 * self.bandwidth} to {_MOST_RATE} Hz"
            raise ValueError(f"its sample rate is {rate} Hz, but the features need {needed}")

    def _cepstra(self, sound: Any, clip: Clip) -> Cepstra:
        rate = sound.samplerate
        first = round(min(clip.start * rate, sound.frames))
        last = sound.frames if clip.end is None else round(min(clip.end * rate, sound.frames))
        frames = _analyse(_samples(sound, first, last), rate, self.bandwidth)
        if not len(frames):
            where = f" from {clip.start:g} s on" if clip.start else ""
            raise ValueError(f"the recording has no sound{where}")
        is_blank = frames[:, 0] < _level_of_dither(rate, self.bandwidth) + _BLANK_MARGIN
        return Cepstra(frames, is_blank, first / rate, _hop(rate) / rate, sound.frames / rate)


def subtract_mean(clips: Sequence[Cepstra]) -> None:
    """Centres the frames of all the clips, in place, on the mean of those that are not blank."""
    count = sum(np.count_nonzero(~clip.is_blank) for clip in clips)
    total = sum(clip.frames[~clip.is_blank].sum(axis=0, dtype=np.float64) for clip in clips)
    for clip in clips:
        clip.frames[:] -= total / max(count, 1)


def with_deltas(cepstra: Floats) -> Floats:
    """Appends the slope of a line through five frames, and the slope of that, as Kaldi does."""
    features = np.empty((len(cepstra), 3, CEPSTRA), np.float32)
    features[:, 0] = cepstra
    for order in (1, 2):
        lower = features[:, order - 1]
        padded = np.concatenate([lower[[0, 0]], lower, lower[[-1, -1]]])
        near = padded[3:-1] - padded[1:-3]
        far = padded[4:] - padded[:-4]
        features[:, order] = (near + 2 * far) / 10
    return features.reshape(len(cepstra), -1)


def _hop(rate: int) -> int:
    return round(rate / _FRAMES_PER_SECOND)


def _analyse(blocks: Iterable[Floats], rate: int, bandwidth: int) -> Floats:
    """The cepstra of consecutive blocks of samples."""
    extractor = _extractor(rate, bandwidth)
    parts = []
    taken = 0
    for samples in chain(blocks, [None]):
        if samples is None:
            extractor.input_finished()
        else:
            # The library copies a memoryview's items faster than an array's.
            extractor.accept_waveform(rate, samples.data)
        ready = range(taken, extractor.num_frames_ready)
        parts.append(
            np.array([extractor.get_frame(t) for t in ready], np.float32).reshape(-1, CEPSTRA)
        )
        extractor.pop(len(ready))
        taken = ready.stop
    return np.concatenate(parts)


def _extractor(rate: int, bandwidth: int) -> Any:
    fbank = require("kaldi_native_fbank", "audio")
    options = fbank.MfccOptions()
    options.num_ceps = CEPSTRA
    # Raw energy would include whatever lies above the band.
    options.use_energy = False
    options.mel_opts.high_freq = bandwidth
    options.frame_opts.samp_freq = rate
    # The library rounds this down to whole samples.
    options.frame_opts.frame_shift_ms = 1000 * (_hop(rate) + 0.5) / rate
    options.frame_opts.snip_edges = False
    options.frame_opts.dither = 0
    return fbank.OnlineMfcc(options)


@cache
def _level_of_dither(rate: int, bandwidth: int) -> float:
    return float(np.median(_analyse([_dither()], rate, bandwidth)[:, 0]))


@contextmanager
def _opened(recording: Recording) -> Iterator[Any]:
    """The open sound. Whatever goes wrong with it is a `ValueError`."""
    soundfile = require("soundfile", "audio")
    try:
        location = recording.location
        with _output_of(location) if recording.is_command else open(location, "rb") as file:
            # Given a descriptor, the library reads without calling back into Python.
            handle = file if recording.is_command else file.fileno()
            with soundfile.SoundFile(handle, closefd=False) as sound:
                # Otherwise soundfile seeks after each read, which garbles the next frames of MP3.
                sound.seekable = lambda: False
                yield sound
    except soundfile.LibsndfileError as error:
        raise ValueError(f"it cannot be read as audio: {error.error_string}") from None
    except OSError as error:
        raise ValueError(describe(error)) from None


def _output_of(command: str) -> io.BytesIO:
    import subprocess

    done = subprocess.run(command, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    if done.returncode:
        raise ValueError(f"its command ended with status {done.returncode}")
    return io.BytesIO(done.stdout)


def _samples(sound: Any, first: int, last: int) -> Iterator[Floats]:
    """The mean of the channels, dithered, a block at a time."""
    if first < last:
        sound.seek(first)
    for start in range(first, last, _BLOCK_SAMPLES):
        block = sound.read(min(_BLOCK_SAMPLES, last - start), "float32", always_2d=True)
        if not len(block):
            return
        if not np.abs(block).max() <= _LARGEST_SAMPLE:
            raise ValueError("the recording has samples that are not finite, or absurdly large")
        mono = block[:, 0] if sound.channels == 1 else block.mean(axis=1)
        yield mono * _FULL_SCALE + _dither()[: len(block)]


@cache
def _dither() -> Floats:
    """Noise of one step, which gives digital silence a spectrum. The library's has no seed."""
    return np.random.default_rng(0).standard_normal(_BLOCK_SAMPLES, np.float32)


def _in_threads(read: Callable[[Recording], T], recordings: Iterable[Recording]) -> Iterator[T]:
    """The results in order, with only a few in hand at a time."""
    from collections import deque
    from concurrent.futures import ThreadPoolExecutor

    threads = _core.get_num_threads()
    pool = ThreadPoolExecutor(threads, "gmmrs-audio")
    try:
        jobs = (pool.submit(read, recording) for recording in recordings)
        running = deque(islice(jobs, 4 * threads))
        while running:
            running.extend(islice(jobs, 1))
            yield running.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)

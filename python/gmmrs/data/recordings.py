"""Listing the recordings of a corpus: a folder of audio, or a Kaldi data directory."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from .._base.errors import about, some
from ..formats.lists import Segment, read_segments, read_texts, read_utt2spk
from .folders import files_below

AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".aif", ".aiff", ".au", ".sph")
# Where a recording has both, the first is its transcript.
_TRANSCRIPT_SUFFIXES = (".lab", ".txt")
_KALDI_LIST = "wav.scp"


class Clip(NamedTuple):
    """One utterance of a recording."""

    name: str
    speaker: str
    transcript: str | Path | None = None
    """Its text, or the file that holds that."""
    start: float = 0.0
    end: float | None = None
    """In seconds. None is the end of the recording."""


class Recording(NamedTuple):
    name: str
    location: str
    """A file, or a shell command that writes one."""
    clips: list[Clip]
    is_command: bool = False


class _Sound(NamedTuple):
    path: Path
    speaker: str | None
    """None if the file stands for itself."""
    transcript: Path | None


def are_audio(names: Sequence[str]) -> bool:
    """Whether data arguments are sound files, folders that hold some, or Kaldi lists of them."""
    others = [name for name in names if not _is_audio(name)]
    if 0 < len(others) < len(names):
        os.stat(others[0])
        raise ValueError(f"audio cannot be mixed with other data, such as {others[0]}")
    return not others


def list_recordings(names: Sequence[str], allow_commands: bool = False) -> list[Recording]:
    """The recordings that some data arguments hold."""
    recordings: list[Recording] = []
    sounds: list[_Sound] = []
    for name in names:
        path = Path(name)
        if folder := _kaldi_folder(name):
            recordings += _of_kaldi(folder, allow_commands)
        elif path.is_dir():
            # Among several folders, one without subfolders is a speaker.
            owner = Path(os.path.abspath(name)).name if len(names) > 1 else None
            sounds += _sounds_in(path, owner)
        else:
            path.stat()
            if _is_sound(path):
                beside = map(path.with_suffix, _TRANSCRIPT_SUFFIXES)
                sounds.append(_Sound(path, None, next(filter(Path.is_file, beside), None)))
    for sound, name in zip(sounds, _short_names([sound.path for sound in sounds]), strict=True):
        clip = Clip(name, sound.speaker or name, sound.transcript)
        recordings.append(Recording(name, str(sound.path), [clip]))
    if not recordings:
        kinds = ", ".join(AUDIO_SUFFIXES)
        raise ValueError(f"{some(names)}: there is no {_KALDI_LIST} and no audio ({kinds})")
    return recordings


def files_of(name: str) -> Iterator[str]:
    """The lists, sounds and transcripts that a data argument of audio is read from."""
    if folder := _kaldi_folder(name):
        yield from (str(folder / file) for file in (_KALDI_LIST, "segments", "text", "utt2spk"))
    # Listing a command does not run it.
    for recording in list_recordings([name], allow_commands=True):
        if not recording.is_command:
            yield recording.location
        for clip in recording.clips:
            if isinstance(clip.transcript, Path):
                yield str(clip.transcript)


def lone_transcripts(name: str) -> list[Path]:
    """The `.lab` files of a folder that have no sound file. A `.txt` may be anything."""
    if _kaldi_folder(name) or not os.path.isdir(name):
        return []
    files = list(_files_in(Path(name)))
    sounded = {file.with_suffix("") for file in files if _is_sound(file)}
    transcripts = (file for file in files if file.suffix.lower() == ".lab")
    return [file for file in transcripts if file.with_suffix("") not in sounded]


def _is_audio(name: str) -> bool:
    files = _files_in(Path(name)) if os.path.isdir(name) else [PurePath(name)]
    return bool(_kaldi_folder(name)) or any(map(_is_sound, files))


def _kaldi_folder(name: str) -> Path | None:
    """The data directory that is named, or whose `wav.scp` is."""
    path = Path(name.removeprefix("scp:"))
    if path.name == _KALDI_LIST:
        return path.parent
    return path if os.path.isfile(path / _KALDI_LIST) else None


def _is_sound(path: PurePath) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES


def _files_in(folder: Path) -> Iterator[Path]:
    """Without hidden files, such as macOS's `._a.wav`."""
    return map(Path, files_below(folder))


def _sounds_in(folder: Path, owner: str | None) -> Iterator[_Sound]:
    """Each subfolder is a speaker, and the files outside them are the `owner`'s."""
    files = list(_files_in(folder))
    by_suffix = {(file.with_suffix(""), file.suffix.lower()): file for file in files}
    for file in filter(_is_sound, files):
        top, *below = file.relative_to(folder).parts
        beside = (by_suffix.get((file.with_suffix(""), each)) for each in _TRANSCRIPT_SUFFIXES)
        yield _Sound(file, top if below else owner, next(filter(None, beside), None))


def _short_names(paths: Sequence[Path]) -> list[str]:
    """Their stems or, if two of those are alike, their ways from the folder that they share."""
    names = [path.stem for path in paths]
    if len(set(names)) == len(names):
        return names
    whole = [Path(os.path.abspath(path)) for path in paths]
    shared = os.path.commonpath([path.parent for path in whole])
    ways = [path.relative_to(shared) for path in whole]
    bare = [way.with_suffix("") for way in ways]
    return [way.as_posix() for way in (bare if len(set(bare)) == len(bare) else ways)]


def _of_kaldi(folder: Path, allow_commands: bool) -> list[Recording]:
    """Reads `wav.scp` with those of `segments`, `text` and `utt2spk` that are there."""
    locations = read_texts(folder / _KALDI_LIST, "RECORDING FILE")
    texts = read_texts(folder / "text", "UTTERANCE WORD...") if (folder / "text").exists() else {}
    speakers = read_utt2spk(folder / "utt2spk") if (folder / "utt2spk").exists() else {}

    segments = {name: Segment(name, 0.0, None) for name in locations}
    if (folder / "segments").exists():
        segments = read_segments(folder / "segments")
    clips: dict[str, list[Clip]] = {}
    for name, (recording, start, end) in segments.items():
        clip = Clip(name, speakers.get(name, recording), texts.get(name), start, end)
        clips.setdefault(recording, []).append(clip)
    with about(folder / _KALDI_LIST):
        if missing := [name for name in clips if name not in locations]:
            raise ValueError(f"it lacks recordings that are in segments: {some(missing)}")
        return [
            _kaldi_recording(name, locations[name], own, folder, allow_commands)
            for name, own in clips.items()
        ]


def _kaldi_recording(
    name: str, location: str, clips: list[Clip], folder: Path, allow_commands: bool
) -> Recording:
    if location.endswith("|"):
        if not allow_commands:
            raise ValueError(
                f"recording {name} is a shell command; if you trust the list, "
                "give --allow-commands (allow_commands=True in Python)"
            )
        return Recording(name, location[:-1], clips, is_command=True)
    # Kaldi's paths start from where it is run, but a corpus that was moved has them start here.
    if not os.path.exists(location) and (folder / location).exists():
        location = str(folder / location)
    return Recording(name, location, clips)

import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from praatio.textgrid import openTextgrid

import gmmrs
import voices
from gmmrs import Aligner, Corpus

ALIGN = ("align", "corpus", "--lexicon", "lexicon.txt")
# A frame's window and its deltas reach this far past a word's edge.
SECONDS = 0.045


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("voices")
    truth = voices.write_corpus(folder)
    Aligner.train(Corpus(folder / "corpus", folder / "lexicon.txt")).save(folder / "phones.gmm")
    return folder, truth


@pytest.fixture
def truth(original, tmp_path):
    """Puts a corpus, its lexicon and a model into `tmp_path`."""
    shutil.copytree(original[0], tmp_path, dirs_exist_ok=True)
    return original[1]


@pytest.fixture
def aligner(original):
    return gmmrs.load(original[0] / "phones.gmm")


def read_ctm(text):
    found = {}
    for name, channel, start, length, label in map(str.split, text.splitlines()):
        assert channel == "1"
        found.setdefault(name, []).append((float(start), float(start) + float(length), label))
    return found


def assert_times(found, expected, offset=0.0):
    np.testing.assert_allclose(
        [word[:2] for word in found], np.add([word[:2] for word in expected], offset), atol=SECONDS
    )


def test_the_command_finds_words_and_pronunciations(cli, truth, tmp_path):
    result = cli(*ALIGN, "-o", "words.ctm", "--save-model", "new.gmm", "--progress")
    assert "training" in result.stderr
    assert result.stderr.endswith("aligned 96 words in 24 utterances\n")
    words = read_ctm(text := (tmp_path / "words.ctm").read_text())
    phones = read_ctm(cli(*ALIGN, "--model", "new.gmm", "--phones").stdout)
    assert list(words) == list(truth)
    for name, expected in truth.items():
        assert_times(words[name], expected)
        transcript = (tmp_path / "corpus" / name[:3] / f"{name}.lab").read_text()
        assert [label for *_, label in words[name]] == transcript.split()
        assert [label for *_, label in phones[name]] == [p for *_, own in expected for p in own]
    assert cli(*ALIGN, "--model", "new.gmm", "-q").stdout == text
    assert "4000" in cli("info", "new.gmm").stdout


def test_threads_change_no_bit(truth, aligner, threads, tmp_path):
    threads(1)
    alone = Aligner.train(Corpus(tmp_path / "corpus", voices.LEXICON))
    assert alone.hmm.history == aligner.hmm.history


def test_textgrids(cli, truth, tmp_path):
    cli(*ALIGN, "--model", "phones.gmm", "-o", "grids/")
    for name, expected in truth.items():
        grid = openTextgrid(tmp_path / "grids" / f"{name}.TextGrid", False, reportingMode="error")
        assert grid.tierNames == ("words", "phones")
        assert_times(grid.getTier("words").entries, expected)
        sound = soundfile.info(tmp_path / "corpus" / name[:3] / f"{name}.wav")
        assert grid.maxTimestamp == pytest.approx(sound.duration)
    one = ("align", "corpus/bob/bob03.wav", *ALIGN[2:], "--model", "phones.gmm")
    cli(*one, "-o", "one.TextGrid")
    assert_times(openTextgrid(tmp_path / "one.TextGrid", False).tiers[0].entries, truth["bob03"])


def test_names_and_labels_stay_text(tmp_path):
    word = [gmmrs.Interval('say "a"', 0.1, 0.3)]
    overlapping = [gmmrs.Alignment(name, "ann", "../up", 1.0, word, word) for name in "ab"]
    gmmrs.write_textgrids(overlapping, tmp_path / "grids")
    grid = openTextgrid(tmp_path / "grids" / "_" / "up.TextGrid", False)
    assert [tier.entries[0].label for tier in grid.tiers] == ['say "a"'] * 4
    gmmrs.write_ctm([overlapping[0]._replace(recording="my take")], tmp_path / "ctm")
    assert (tmp_path / "ctm").read_text().startswith("my_take 1 0.100 0.200 ")


def test_a_kaldi_data_directory(cli, truth, tmp_path):
    names = ["ann00", "bob00", "ann01", "bob01"]
    files = [tmp_path / "corpus" / name[:3] / name for name in names]
    sounds = [soundfile.read(f"{file}.wav")[0] for file in files]
    soundfile.write(tmp_path / "talk.flac", np.concatenate(sounds), 8000)
    starts = np.cumsum([0, *map(len, sounds)]) / 8000
    lists = {
        "wav.scp": ["talk talk.flac"],
        "segments": map("{} talk {} {}".format, names, starts, [*starts[1:-1], -1]),
        "text": [f"{file.name} {Path(f'{file}.lab').read_text()}" for file in files],
        "utt2spk": [f"{name} {name[:3]}" for name in names],
    }
    (tmp_path / "data").mkdir()
    for name, lines in lists.items():
        (tmp_path / "data" / name).write_text("\n".join(lines))
    align = ("align", "data", *ALIGN[2:], "--model", "phones.gmm")
    words = read_ctm(text := cli(*align).stdout)["talk"]
    for place, name in enumerate(names):
        assert_times(words[4 * place :][:4], truth[name], starts[place])
    cli(*align, "-o", "talk.TextGrid")
    tiers = openTextgrid(tmp_path / "talk.TextGrid", False).tierNames
    assert tiers == ("ann - words", "ann - phones", "bob - words", "bob - phones")
    assert "would overwrite" in cli(*align, "-o", "data/text", fails=True).stderr

    (tmp_path / "data" / "wav.scp").write_text("talk touch ran; cat talk.flac |\n")
    assert "--allow-commands" in cli(*align, fails=True).stderr
    assert not (tmp_path / "ran").exists()
    assert cli(*align, "--allow-commands").stdout == text


@pytest.mark.parametrize(("rate", "suffix"), [(16_000, "FLAC"), (22_050, "wav"), (44_100, "aiff")])
def test_a_model_takes_other_rates_and_formats(aligner, rate, suffix, tmp_path):
    rng = np.random.default_rng(rate)
    words = rng.choice(list(voices.LEXICON), 150)
    samples, truth = voices.say(words, rng, rate)
    soundfile.write(tmp_path / f"long.{suffix}", np.column_stack([samples, samples]) / 3, rate)
    (tmp_path / "long.TXT").write_text("\n".join(words))
    [alignment] = aligner.align(Corpus(tmp_path, voices.LEXICON))
    errors = np.subtract([word[1:] for word in alignment.words], [word[:2] for word in truth])
    assert np.mean(abs(errors) < SECONDS) > 0.97
    assert abs(errors[-50:].mean()) < 0.01


def test_a_flat_start_on_one_recording_whose_pace_changes(tmp_path):
    rng = np.random.default_rng(0)
    # S is heard only in the middle.
    hums = [word for word, [phones, *_] in voices.LEXICON.items() if "S" not in phones]
    stretches = [(hums, 0.6), (list(voices.LEXICON), 1), (hums, 1.6)]
    parts, words, truth = [], [], []
    for vocabulary, pace in stretches:
        words += (spoken := rng.choice(vocabulary, 250).tolist())
        samples, times = voices.say(spoken, rng, pace=pace)
        truth += [np.add(word[:2], sum(map(len, parts)) / 8000) for word in times]
        parts.append(samples)
    soundfile.write(tmp_path / "talk.wav", np.concatenate(parts), 8000)
    (tmp_path / "talk.txt").write_text(" ".join(words))
    corpus = Corpus(tmp_path, voices.LEXICON)
    [alignment] = Aligner.train(corpus).align(corpus)
    errors = np.subtract([word[1:] for word in alignment.words], truth)
    assert np.mean(abs(errors) < SECONDS) > 0.97


def test_a_long_recording_of_other_words_is_warned_of(tmp_path):
    rng = np.random.default_rng(0)
    spoken, written = rng.choice(list(voices.LEXICON), (2, 200))
    soundfile.write(tmp_path / "talk.wav", voices.say(spoken, rng)[0], 8000)
    (tmp_path / "talk.txt").write_text(" ".join(written))
    with pytest.warns(gmmrs.FitWarning, match="talk fit the sound no better forwards"):
        Aligner.train(Corpus(tmp_path, voices.LEXICON))


def test_utterances_that_cannot_be_aligned_are_named_and_skipped(cli, truth, tmp_path):
    folder = tmp_path / "corpus" / "ann"
    (folder / "ann00.lab").unlink()
    (folder / "ann01.lab").write_text(" ... \n")
    (folder / "ann02.lab").write_text("sir " * 500)
    (folder / "ann03.lab").write_text("sir", "utf-16")
    (folder / "ann04.wav").write_text("not a sound")
    soundfile.write(folder / "ann05.wav", [], 8000)
    soundfile.write(folder / "ann06.wav", np.full(9000, np.nan), 8000, "FLOAT")
    soundfile.write(folder / "ann07.wav", np.zeros(9000), 100)
    (folder / "._ann08.wav").write_text("what macOS leaves behind")
    (folder / "zed.lab").write_text("sir")
    result = cli(*ALIGN)
    reasons = ["no transcript", "no words", "words need", "UTF-8", "as audio", "no sound", "finite"]
    *lines, lone = sorted(result.stderr.splitlines())
    assert "zed.lab: there is no sound file" in lone
    assert lines[0].endswith("16 utterances; skipped 9")
    for number, (line, reason) in enumerate(zip(lines[1:], [*reasons, "100 Hz"], strict=True)):
        assert f"skipped ann{number:02d}: " in line
        assert reason in line
    words = read_ctm(result.stdout)
    for name in list(truth)[8:]:
        assert_times(words[name], truth[name])


def test_a_transcript_of_something_else(cli, truth, tmp_path):
    (tmp_path / "corpus" / "ann" / "ann00.lab").write_text("us " * 5)
    soundfile.write(tmp_path / "corpus" / "bob" / "bob00.wav", np.zeros(16_000), 8000)
    result = cli(*ALIGN)
    assert set(truth) - set(read_ctm(result.stdout)) == {"ann00", "bob00"}
    assert "ann00: it does not sound like its transcript" in result.stderr
    assert "bob00: it has 0.00 s of sound" in result.stderr
    assert "ann00" in read_ctm(cli(*ALIGN, "--keep-misfits").stdout)


def test_a_wrong_passage_of_a_long_recording_is_pointed_out(aligner, tmp_path):
    rng = np.random.default_rng(0)
    words = rng.choice(list(voices.LEXICON), 200)
    samples, truth = voices.say(words, rng)
    soundfile.write(tmp_path / "talk.wav", samples, 8000)
    (tmp_path / "talk.lab").write_text(" ".join([*words[:100], *["us"] * 30, *words[130:]]))
    with pytest.warns(UserWarning, match="talk does not sound like its transcript from") as caught:
        [alignment] = aligner.align(Corpus(tmp_path, voices.LEXICON), keep_misfits=True)
    start, end = map(int, re.findall(r"\d+", str(caught[0].message)))
    assert truth[60][0] < start < truth[115][0] < end < truth[170][0]
    assert_times([word[1:] for word in alignment.words[140:]], truth[140:])


def test_too_little_audio_to_train_on_is_warned_of(truth, tmp_path):
    with pytest.warns(gmmrs.FitWarning, match="s of audio are too few"):
        Aligner.train(Corpus(tmp_path / "corpus" / "ann" / "ann00.wav", voices.LEXICON))


def test_a_saved_model_takes_a_lexicon_in_the_other_case(truth, aligner, tmp_path):
    (tmp_path / "lower").write_text(voices.LEXICON_TEXT.swapcase())
    corpora = [Corpus(tmp_path / "corpus", tmp_path / name) for name in ("lower", "lexicon.txt")]
    assert aligner.align(corpora[0]) == aligner.align(corpora[1])


def test_padding_with_zeros_hides_no_pause(truth, tmp_path):
    for file in tmp_path.glob("corpus/*/*.wav"):
        samples = soundfile.read(file)[0]
        samples += np.random.default_rng(0).normal(0, 1e-3, len(samples))
        soundfile.write(file, np.pad(samples, (0, 24_000)), 8000)
    corpus = Corpus(tmp_path / "corpus", voices.LEXICON)
    for alignment in Aligner.train(corpus).align(corpus):
        assert_times([word[1:] for word in alignment.words], truth[alignment.utterance])


def test_unknown_words_are_all_listed(cli, truth, tmp_path):
    unknown = [f"word{number}" for number in range(30)]
    (tmp_path / "corpus" / "ann" / "ann00.lab").write_text(" ".join(unknown[:-1]))
    (tmp_path / "corpus" / "bob" / "bob05.lab").write_text(f"Sir, {unknown[-1]}!")
    message = cli(*ALIGN, "-o", "words.ctm", fails=True).stderr
    assert all(f" {word} (" in message for word in unknown)
    assert "word29 (bob05)" in message
    assert not (tmp_path / "words.ctm").exists()
    assert len(read_ctm(cli(*ALIGN, "--skip-unknown").stdout)) == len(truth) - 2


def test_a_phone_that_the_model_never_heard(truth, aligner, tmp_path):
    (tmp_path / "corpus" / "ann" / "ann00.lab").write_text("zoo")
    corpus = Corpus(tmp_path / "corpus", voices.LEXICON | {"zoo": "Z U", "us": ["U Z", "U S"]})
    with pytest.warns(UserWarning, match="ann00: .* the phone Z of 'zoo'"):
        assert len(aligner.align(corpus)) == len(truth) - 1
    assert list(corpus.skipped) == ["ann00"]


def test_files_of_one_name_in_several_folders(truth, aligner, tmp_path):
    for file in (tmp_path / "corpus").glob("*/*"):
        file.rename(file.with_name(file.name[3:]))
    names = [each.recording for each in aligner.align(Corpus(tmp_path / "corpus", voices.LEXICON))]
    assert names == [f"{name[:3]}/{name[3:]}" for name in truth]


def test_refusals_leave_the_files_alone(cli, truth, tmp_path):
    (tmp_path / "empty").mkdir()
    for arguments, message in [
        ((*ALIGN, "-o", "lexicon.txt"), "would overwrite"),
        ((*ALIGN, "-o", "corpus/ann/ann00.lab"), "would overwrite"),
        ((*ALIGN, "--save-model", "corpus/ann/ann00.wav"), "would overwrite"),
        ((*ALIGN, "-o", "all.TextGrid"), "one recording, not 24"),
        ((*ALIGN, "--model", "phones.gmm", "--states", 2), "--model trains nothing"),
        (("align", "empty", *ALIGN[2:]), "no audio"),
    ]:
        assert message in cli(*arguments, fails=True).stderr
    assert (tmp_path / "lexicon.txt").read_text() == voices.LEXICON_TEXT


def test_a_saved_file_still_opens(truth, tmp_path):
    saved = gmmrs.load(Path(__file__).parents[1] / "fixtures" / "version-2" / "Aligner.gmm")
    aligner = pickle.loads(pickle.dumps(saved))
    assert (aligner.bandwidth, aligner.hmm.units) == (4000, ("<sil>", *"AIMRSU"))
    for alignment in aligner.align(Corpus(tmp_path / "corpus", voices.LEXICON)):
        assert_times([word[1:] for word in alignment.words], truth[alignment.utterance])

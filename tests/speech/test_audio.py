import numpy as np
import soundfile
from scipy.fft import dct
from scipy.signal import resample_poly

import gmmrs
import voices
from gmmrs import Dataset


def test_features_follow_the_textbook(tmp_path):
    samples, _ = voices.say(["sir", "rum"], np.random.default_rng(0))
    # Noise well above the dither, which is then of no account.
    samples += np.random.default_rng(1).normal(0, 0.05, len(samples))
    soundfile.write(tmp_path / "a.wav", samples, 8000, "FLOAT")
    found = Dataset(tmp_path / "a.wav").read()

    count = (len(samples) + 40) // 80
    frames = np.pad(samples, 200, "symmetric")[
        80 * np.arange(count)[:, None] + 140 + np.arange(200)
    ]
    frames -= frames.mean(1, keepdims=True)
    frames -= 0.97 * np.column_stack([frames[:, 0], frames[:, :-1]])
    power = abs(np.fft.rfft(frames * np.hanning(200) ** 0.85, 256)) ** 2
    mels = np.log1p(np.fft.rfftfreq(256, 1 / 8000) / 700)
    edges = np.linspace(np.log1p(20 / 700), mels[-1], 25)
    filters = [np.interp(mels, edges[i : i + 3], [0, 1, 0]) for i in range(23)]
    cepstra = dct(np.log(power @ np.transpose(filters)), norm="ortho")[:, :13]
    cepstra *= 1 + 11 * np.sin(np.pi * np.arange(13) / 22)
    np.testing.assert_allclose(found[:, :13], cepstra - cepstra.mean(0), atol=0.1)
    slopes = np.polyfit(range(5), found[20:25, :26], 1)[0]
    np.testing.assert_allclose(found[22, 13:], slopes, atol=1e-4)


def test_train_enroll_and_verify_take_audio(cli, tmp_path):
    voices.write_corpus(tmp_path, 6)
    cli("train", "corpus", "-k", 8, "-o", "ubm.gmm")
    assert gmmrs.load(tmp_path / "ubm.gmm").feature_names[0] == "mfcc0_4000Hz"
    cli("enroll", "ubm.gmm", "corpus", "-o", "speakers.gmm")
    # The trials have another sample rate, which the model's settings take care of.
    truth = voices.write_corpus(tmp_path / "new", 3, seed=1)
    for file in tmp_path.glob("new/corpus/*/*.wav"):
        soundfile.write(file, resample_poly(soundfile.read(file)[0], 2, 1), 16_000)
    trials = [
        f"{speaker} {name} {'target' if name.startswith(speaker) else 'nontarget'}\n"
        for speaker in ("ann", "bob")
        for name in truth
    ]
    (tmp_path / "trials").write_text("".join(trials))
    result = cli("verify", "speakers.gmm", "new/corpus", "--trials", "trials")
    assert result.stderr == "equal error rate 0.00%\n"


def test_who_the_speakers_are(tmp_path, monkeypatch):
    voices.write_corpus(tmp_path, 2)
    monkeypatch.chdir(tmp_path / "corpus")
    (tmp_path / "wav.scp").write_text("a corpus/ann/ann00.wav\nb corpus/ann/ann01.wav\n")
    (tmp_path / "utt2spk").write_text("a zoe\nb zoe\n")
    ubm = gmmrs.Trainer(2).fit(".")
    for data, speakers in [
        (".", ("ann", "bob")),
        (["bob", "ann/"], ("bob", "ann")),
        ("ann", ("ann00", "ann01")),
        (["ann/ann00.wav", "bob/bob01.wav"], ("ann00", "bob01")),
        ({"al": ["ann/ann00.wav", "ann/ann01.wav"]}, ("al",)),
        ("..", ("zoe",)),
        ("scp:../wav.scp", ("zoe",)),
    ]:
        assert gmmrs.Verifier.enroll(ubm, data).speakers == speakers


def test_a_word_recogniser_remembers_its_features(tmp_path):
    rng, words = np.random.default_rng(0), ["ma", "sir", "rum"] * 6
    files = [tmp_path / f"{number}.wav" for number in range(len(words))]
    for file, word in zip(files, words, strict=True):
        soundfile.write(file, voices.say([word], rng)[0], 8000)
    gmmrs.GmmHmm.train(files[3:], words[3:]).save(tmp_path / "words.gmm")
    assert gmmrs.load(tmp_path / "words.gmm").classify(files[:3]) == words[:3]


def test_audio_that_does_not_suit_is_explained(cli, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.1, 16_000)
    soundfile.write(tmp_path / "wide.wav", noise, 16_000)
    soundfile.write(tmp_path / "narrow.wav", noise, 8000)
    (tmp_path / "broken.wav").write_bytes(b"RIFF")
    np.save(tmp_path / "features.npy", noise[:3900].reshape(-1, 39))
    gmmrs.Trainer(1).fit(tmp_path / "wide.wav").save(tmp_path / "wide.gmm")
    gmmrs.Trainer(1).fit(tmp_path / "features.npy").save(tmp_path / "other.gmm")
    for arguments, message in [
        ("score wide.gmm narrow.wav", "narrow: its sample rate is 8000 Hz"),
        ("score other.gmm wide.wav", "not trained on audio"),
        ("train wide.wav broken.wav -k 1 -o m.gmm", "broken: it cannot be read as audio"),
        ("train wide.wav features.npy -k 1 -o m.gmm", "cannot be mixed"),
        ("train . -k 1 -o wide.wav", "would overwrite"),
    ]:
        assert message in cli(*arguments.split(), fails=True).stderr


def test_mp3_is_decoded_in_one_run(tmp_path, capfd):
    samples, _ = voices.say(["sir", "rum"] * 40, np.random.default_rng(0))
    soundfile.write(tmp_path / "a.mp3", resample_poly(samples, 2, 1), 16_000)
    soundfile.write(tmp_path / "a.wav", *soundfile.read(tmp_path / "a.mp3"), "FLOAT")
    found, expected = (Dataset(tmp_path / name).read() for name in ("a.mp3", "a.wav"))
    np.testing.assert_allclose(found, expected, atol=0.01)
    assert capfd.readouterr().err == ""

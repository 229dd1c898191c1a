"""MVDR beamforming with CGMM masks, on a simulated six-microphone recording.

Run it with: python examples/beamform.py
"""

import numpy as np

from gmmrs import cgmm_masks


def simulate(frequencies=257, frames=1000, channels=6, seed=0):
    """The STFTs of one talker, and of a fan over the microphones' own noise."""
    rng = np.random.default_rng(seed)

    def normal(*shape):
        return (rng.normal(size=shape) + 1j * rng.normal(size=shape)) / np.sqrt(2)

    def arriving(source):
        delays = rng.uniform(-4, 4, (channels, 1, 1))
        return source * np.exp(-1j * delays * np.linspace(0.3, np.pi, frequencies)[:, None])

    talking = np.repeat(rng.random(frames // 20 + 1) < 0.5, 20)[:frames]
    loudness = talking * rng.lognormal(0, 0.8, (frequencies, frames))
    noise = 0.9 * arriving(normal(frequencies, frames)) + 0.5 * normal(
        channels, frequencies, frames
    )
    return arriving(loudness * normal(frequencies, frames)), noise


def mvdr(stft, masks):
    """Filters of shape (frequencies, channels) that keep the first channel's speech."""
    y = stft.transpose(1, 0, 2)
    speech, noise = (
        (y * m[:, None]) @ y.conj().swapaxes(1, 2) / m.sum(1)[:, None, None] for m in masks
    )
    steering = np.linalg.eigh(speech - noise)[1][:, :, -1:]
    steering = steering / steering[:, :1]
    filters = np.linalg.solve(noise, steering)
    return (filters / (steering.conj() * filters).sum(1, keepdims=True))[:, :, 0]


def snr(speech, noise, filters):
    powers = [
        np.sum(abs(np.einsum("fc,cft->ft", filters.conj(), part)) ** 2) for part in (speech, noise)
    ]
    return 10 * np.log10(powers[0] / powers[1])


if __name__ == "__main__":
    speech, noise = simulate()
    filters = mvdr(speech + noise, cgmm_masks(speech + noise))
    first_microphone = np.broadcast_to(np.eye(len(speech))[0], filters.shape)
    print(f"one microphone: {snr(speech, noise, first_microphone):.1f} dB")
    print(f"beamformer: {snr(speech, noise, filters):.1f} dB")

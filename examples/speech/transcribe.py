#!/usr/bin/env python3
"""Usage: transcribe.py SPEECH.wav

Prints what is said, in English, in the first 30 seconds of a 16-bit WAV file. Downloads Whisper
tiny with huggingface_hub.
"""

import json
import sys
import wave
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

import ingot

RATE, WINDOW, HOP, BANDS, FRAMES = 16000, 400, 160, 80, 3000
PROMPT = [50258, 50259, 50359, 50363]  # Start, English, transcribe, no time stamps.
END, MOST_TOKENS = 50257, 448
CACHES = ["decoder.key", "decoder.value", "encoder.key", "encoder.value"]


def fetch(name: str) -> Path:
    return Path(hf_hub_download("Xenova/whisper-tiny", name))


def read_wav(path: str) -> Any:
    with wave.open(path) as file:
        frames = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        samples = frames.reshape(-1, file.getnchannels()).mean(1) / 32768
        times = np.arange(FRAMES * HOP) * file.getframerate() / RATE
    return np.interp(times, np.arange(len(samples)), samples, right=0)


def log_mel(samples: Any) -> Any:
    """Whisper's features. Slaney's mel scale is linear up to 1 kHz, which is 15 mel."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(8) / step, BANDS + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    corners = [edges[band : band + 3] for band in range(BANDS)]
    filters = np.array([np.interp(hertz, at, [0, 2 / (at[2] - at[0]), 0]) for at in corners])
    padded = np.pad(samples, WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[::HOP][:FRAMES]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(filters @ power.T, 1e-10))
    return ((np.maximum(levels, levels.max() - 8) + 4) / 4)[None].astype(np.float32)


def load() -> tuple[ingot.Model, ingot.Model]:
    encoder = ingot.load(
        fetch("onnx/encoder_model.onnx"),
        input_shapes={"input_features": (1, BANDS, FRAMES)},
        cut_at=["last_hidden_state"],
    )
    decoder = ingot.load(
        fetch("onnx/decoder_model_merged.onnx"),
        input_shapes={
            "input_ids": (1, range(1, len(PROMPT) + 1)),
            "encoder_hidden_states": (1, FRAMES // 2, 384),
            "past_key_values.0.decoder.key": (1, 6, range(MOST_TOKENS + 1), 64),
            "past_key_values.0.encoder.key": (1, 6, FRAMES // 2, 64),
        },
        states={"present.*": "past_key_values.*"},
        cut_at=["logits", *(f"present.{layer}.{part}" for layer in range(4) for part in CACHES)],
    )
    return encoder, decoder


def decode(decoder: ingot.Model, heard: Any) -> list[int]:
    tokens: list[int] = []
    while len(PROMPT) + len(tokens) < MOST_TOKENS:
        (logits,) = decoder.run(
            {
                "input_ids": [tokens[-1:] or PROMPT],
                "use_cache_branch": [bool(tokens)],
                "encoder_hidden_states": heard,
            }
        )
        if (token := int(logits[0, -1, : END + 1].argmax())) == END:
            break
        tokens.append(token)
    return tokens


def text_of(tokens: list[int]) -> str:
    """The vocabulary writes the bytes that do not print as the characters from U+0100 on."""
    words = {token: word for word, token in json.loads(fetch("vocab.json").read_bytes()).items()}
    hidden = [*range(33), *range(127, 161), 173]
    codes = [ord(letter) for token in tokens for letter in words[token]]
    return bytes(c if c < 256 else hidden[c - 256] for c in codes).decode(errors="replace")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    encoder, decoder = load()
    (heard,) = encoder.run({"input_features": log_mel(read_wav(sys.argv[1]))})
    print(text_of(decode(decoder, heard)).strip())

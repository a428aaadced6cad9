#!/usr/bin/env python3
"""Usage: speak.py TEXT OUT.wav

Says TEXT with a Piper voice. Needs huggingface_hub to download it, and espeak-ng for the phonemes.
"""

import json
import subprocess
import sys
import wave
from pathlib import Path

from huggingface_hub import hf_hub_download

import ingot

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

if len(sys.argv) != 3:
    sys.exit(__doc__)
config = json.loads(Path(hf_hub_download("rhasspy/piper-voices", f"{VOICE}.json")).read_bytes())
voice = ingot.load(
    hf_hub_download("rhasspy/piper-voices", VOICE),
    input_shapes={"input": (1, range(1, 401))},
    max_shapes={"/Range_output_0": (2000,)},  # Frames of 256 samples: 23 seconds.
)
espeak = ["espeak-ng", "-q", "--ipa", "-v", config["espeak"]["voice"], "--stdin"]
clauses = subprocess.check_output(espeak, input=sys.argv[1], encoding="utf-8").splitlines()
ids = config["phoneme_id_map"]
scales = [config["inference"][name] for name in ("noise_scale", "length_scale", "noise_w")]

with wave.open(sys.argv[2], "wb") as out:
    out.setparams((1, 2, config["audio"]["sample_rate"], 0, "NONE", ""))
    for clause in filter(None, clauses):
        # A pad follows each phoneme; ^ and $ mark the ends.
        marked = "_".join(p for p in f"^{clause.strip()}.$" if p in ids)
        tokens = [ids[p][0] for p in marked]
        (sound,) = voice.run({"input": [tokens], "input_lengths": [len(tokens)], "scales": scales})
        out.writeframes((sound.clip(-1, 1) * 32767).astype("<i2").tobytes())

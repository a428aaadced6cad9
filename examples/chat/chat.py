#!/usr/bin/env python3
"""Answers each line of standard input with SmolLM2. Needs huggingface_hub, tokenizers 1."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llama
import onnx

import ingot

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT, TOKENS_AT_ONCE, LONGEST_ANSWER = 1024, 32, 200


def load(model: onnx.ModelProto, config: dict[str, Any], **options: Any) -> ingot.Model:
    """One build takes the prompt and the single token. It keeps the cache between runs."""
    depth = config["hidden_size"] // config["num_attention_heads"]
    shapes = {
        "tokens": (1, range(1, TOKENS_AT_ONCE + 1)),
        "past.0.key": (1, config["num_key_value_heads"], range(CONTEXT + 1), depth),
    }
    file = model.SerializeToString()
    return ingot.load(file, input_shapes=shapes, states={"present.*": "past.*"}, **options)


def generate(model: ingot.Model, prompt: list[int], end: int) -> Iterator[int]:
    """The likeliest tokens to follow. The cache then holds them all, but not `end`."""
    for at in range(0, len(prompt), TOKENS_AT_ONCE):
        (logits,) = model.run({"tokens": [prompt[at : at + TOKENS_AT_ONCE]]})
    for _ in range(LONGEST_ANSWER):
        if (token := int(logits.argmax())) == end:
            return
        yield token
        (logits,) = model.run({"tokens": [[token]]})


def main() -> None:
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quantize", default="d8a8w", help="d8a4w is smaller and less exact")
    parser.add_argument("--threads", type=int, default=1)
    options = vars(parser.parse_args())
    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_bytes())
    weights = llama.read_safetensors(Path(hf_hub_download(REPOSITORY, "model.safetensors")))
    model = load(llama.export(config, weights, CONTEXT), config, **options)
    words = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()

    opening, used = "<|im_start|>system\nYou are a helpful assistant.", 0
    for line in sys.stdin:
        turn = f"<|im_end|>\n<|im_start|>user\n{line.strip()}<|im_end|>\n<|im_start|>assistant\n"
        prompt = list(words.encode(opening + turn).ids)
        if used + len(prompt) + LONGEST_ANSWER > CONTEXT:
            sys.exit(f"The conversation would outgrow its {CONTEXT} tokens.")
        answer = list(generate(model, prompt, config["eos_token_id"]))
        print(words.decode(answer), flush=True)
        opening, used = "", used + len(prompt) + len(answer)


if __name__ == "__main__":
    main()

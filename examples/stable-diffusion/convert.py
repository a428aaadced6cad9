#!/usr/bin/env python3
"""Compiles the parts of a Stable Diffusion model for a list of picture sizes.

FOLDER holds text_encoder/, unet/ and vae_decoder/, each with a model.onnx. This writes
OUTPUT/ingot.toml and runs `ingot build` on it, so a second call redoes only what changed.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

COMPONENTS = ("text_encoder", "unet", "vae_decoder")
TOKENS = 77
PIXELS_PER_LATENT = 8


def picture_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"'{text}' is not WIDTHxHEIGHT, such as 512x384")
    width, height = int(match[1]), int(match[2])
    if width % PIXELS_PER_LATENT or height % PIXELS_PER_LATENT:
        raise argparse.ArgumentTypeError(f"{text}: {PIXELS_PER_LATENT} must divide both sides")
    return width, height


def shape_lines(component: str, arguments: argparse.Namespace) -> list[str]:
    if component == "text_encoder":
        return [f"input_shape.input_ids = {[1, TOKENS]}"]
    lines = []
    if component == "unet":
        lines.append("input_shape.timestep = [1]")
        lines.append(f"input_shape.encoder_hidden_states = {[1, TOKENS, arguments.text_width]}")
        if arguments.guidance_width:
            lines.append(f"input_shape.timestep_cond = {[1, arguments.guidance_width]}")
    latent = "sample" if component == "unet" else "latent_sample"
    for width, height in dict.fromkeys(arguments.sizes):
        shape = [1, 4, height // PIXELS_PER_LATENT, width // PIXELS_PER_LATENT]
        lines.append(f"shape.w{width}h{height}.{latent} = {shape}")
    return lines


def manifest(arguments: argparse.Namespace) -> str:
    lines = ['output = "."', f"target = {json.dumps(arguments.target)}"]
    lines.append(f"emit = {json.dumps([arguments.emit])}")
    if arguments.emit == "rknn":
        lines.append('backend_option.single_core = "true"')
    for component in arguments.components:
        file = str((arguments.folder / component / "model.onnx").resolve())
        lines += ["", "[[model]]", f"file = {json.dumps(file, ensure_ascii=False)}"]
        lines += [f'name = "{component}"', *shape_lines(component, arguments)]
    return "\n".join(lines) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("-o", "--output", type=Path, default=Path("models"))
    parser.add_argument("-t", "--target", default="rk3588")
    parser.add_argument("--emit", default="rknn", help="rknn for the NPU, or c or lib for the CPU")
    parser.add_argument("--components", nargs="+", choices=COMPONENTS, default=COMPONENTS)
    parser.add_argument(
        "--sizes", nargs="+", type=picture_size, default=[(512, 512)], metavar="WxH"
    )
    parser.add_argument("--text-width", type=int, default=768, help="of the text encoder's output")
    parser.add_argument(
        "--guidance-width", type=int, default=256, help="of timestep_cond; 0 if there is none"
    )
    arguments = parser.parse_args()

    arguments.output.mkdir(parents=True, exist_ok=True)
    path = arguments.output / "ingot.toml"
    path.write_text(manifest(arguments), encoding="utf-8")
    return subprocess.call([os.environ.get("INGOT", "ingot"), "build", str(path)])


if __name__ == "__main__":
    sys.exit(main())

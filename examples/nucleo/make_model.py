#!/usr/bin/env python3
"""Usage: make_model.py FILE. Writes an ONNX model that adds two numbers."""

import sys

import onnx.parser

MODEL = """
    <ir_version: 8, opset_import: ["" : 17]>
    add (float[1] a, float[1] b) => (float[1] sum) { sum = Add(a, b) }"""

if __name__ == "__main__":
    onnx.save(onnx.parser.parse_model(MODEL), sys.argv[1])

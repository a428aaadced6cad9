"""Compile TFLite and ONNX models to C, and run them on any device.

outputs = ingot.load("sine.tflite").run({"x": 0.5})

module = ingot.compile("sine.tflite", target="cortex-m4")
with module.session("qemu") as session:
    session.set_input("x", 0.5)
    session.run()
    print(session.get_output(0))
"""

from ingot.client import Client, compile, load
from ingot.errors import Diagnostic, Error
from ingot.model import Model
from ingot.module import Module
from ingot.project import Project
from ingot.session import Cost, Port, Session

__all__ = [
    "Client",
    "Cost",
    "Diagnostic",
    "Error",
    "Model",
    "Module",
    "Port",
    "Project",
    "Session",
    "compile",
    "load",
]

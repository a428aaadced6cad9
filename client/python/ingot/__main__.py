"""`python -m ingot`: the command that needs no program."""

import sys

from ingot._command import run_command

sys.exit(run_command(sys.argv[1:]))

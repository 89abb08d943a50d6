import os
import sys

# The order of a set of strings is part of what a seed must decide.
if os.environ.get("PYTHONHASHSEED") != "0":
    os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})

from simulation.command import main

sys.exit(main())

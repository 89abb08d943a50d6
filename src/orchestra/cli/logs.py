"""Logging, for the two programs that keep running."""

import logging


def log_to_stderr(program: str) -> None:
    logging.basicConfig(format=f"%(asctime)s {program} %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("orchestra").setLevel(logging.INFO)

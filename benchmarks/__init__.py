"""What `scripts/benchmark` runs. Each module here has a `measure`, which yields its rows of the one table."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# For the stand-ins in tests/support.
sys.path.append(str(ROOT / "tests"))

"""The asv suite. It shares its inputs with the commands in the folder above."""

import sys
from pathlib import Path

# Last, so that the package under test is the one that asv installed.
sys.path.append(str(Path(__file__).resolve().parents[2]))

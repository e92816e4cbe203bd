"""Reproduce Figures 1 to 5 of Schwarz et al. (2023): print their measurements, and save them in the current folder."""

import runpy
from pathlib import Path

for number in range(1, 6):
    runpy.run_path(str(Path(__file__).with_name(f"figure_{number}.py")))

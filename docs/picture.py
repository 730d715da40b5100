"""Draws the picture in the README."""

from pathlib import Path

import numpy as np

import sojourn

belief = sojourn.example("screening").belief()
ax = belief.distribution("Disease", at=np.linspace(0, 10, 501), given="past").plot()
ax.figure.savefig(Path(__file__).with_name("screening.png"), dpi=100)

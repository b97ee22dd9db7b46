"""Bumps: a few neurons parallel to a network that set its label on a box, and are 0 outside."""

from pleatnet.geometry.bumps.boxes import NO_LABEL, Boxes
from pleatnet.geometry.bumps.builder import build_conflict_error, find_bumps

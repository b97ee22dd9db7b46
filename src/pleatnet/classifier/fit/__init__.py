"""The fit pipeline: options become a recipe, and each searched score becomes a proven net."""

from pleatnet.classifier.fit.cut_head import CutHead
from pleatnet.classifier.fit.head import Head
from pleatnet.classifier.fit.proof import Verification, compute_proven_radii, verify_heads
from pleatnet.classifier.fit.slot_head import SlotHead

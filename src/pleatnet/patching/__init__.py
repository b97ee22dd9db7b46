"""Patching a user's model: provably correcting chosen rows, and leaving other rows unchanged."""

from pleatnet.patching.branches.torch import restore_patch
from pleatnet.patching.patched import Patched, to_patched_chain
from pleatnet.patching.patcher import patch
from pleatnet.patching.proof import verify_imported_model

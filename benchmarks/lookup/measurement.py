"""Compiling a method's C for each chip, checking its answers, and measuring it."""

import re

import numpy as np

from benchmarks.avr import Chip
from benchmarks.cortex_m0 import Firmware
from benchmarks.host import HostLibrary

_CORTEX_M0_ROWS, _AVR_ROWS = 1000, 100
_MAX_AVR_CANDIDATE_BYTES = 40_000  # On the Cortex-M0. The ATmega328P has 32,768.
_AVR_OVERFLOW_PATTERN = re.compile(r"overflowed|will not fit|too large|not within region|exceed")


def measure_sources(sources, dataset, build_directory):
    """Return the figures of the smallest of `sources` on each chip.

    `sources` maps a form's name to C that defines `int predict(const int32_t *x)`. The smallest on
    the Cortex-M0 is checked on every entry on this computer, and each chip runs a sample.
    """
    firmwares = {form: Firmware(build_directory, source) for form, source in sources.items()}
    form = min(firmwares, key=lambda form: firmwares[form].flash_bytes)
    inputs = dataset.offsets + dataset.first_inputs
    answers = HostLibrary(build_directory, sources[form]).run_rows(inputs)
    _check_answers(answers, dataset, slice(None), f"{form} on the host")
    sample = np.random.default_rng(0).permutation(len(inputs))[:_CORTEX_M0_ROWS]
    measurements = firmwares[form].run_rows(inputs[sample])
    _check_answers(measurements.answers, dataset, sample, f"{form} on the Cortex-M0")
    record = {
        "form": form,
        "flash": firmwares[form].flash_bytes,
        "instructions": measurements.instruction_counts.max(),
        "stack": measurements.stack_bytes,
    }
    avr_sources = [
        source
        for form, source in sources.items()
        if firmwares[form].flash_bytes <= _MAX_AVR_CANDIDATE_BYTES
    ]
    return record | _measure_on_avr(avr_sources, dataset, sample[:_AVR_ROWS], build_directory)


def _measure_on_avr(sources, dataset, sample, build_directory):
    """Return the figures of the smallest of `sources`, or none if none of them fits the chip."""
    chip, flash_sizes = Chip(build_directory), {}
    for source in sources:
        try:
            footprint = chip.measure_footprint(source)
        except RuntimeError as error:
            if not _AVR_OVERFLOW_PATTERN.search(str(error)):
                raise
        else:
            assert not footprint.ram, "The constants must stay in flash."
            flash_sizes[source] = footprint.flash
    if not flash_sizes:
        return {}
    source = min(flash_sizes, key=flash_sizes.get)
    answers, cycles = chip.run_rows(source, dataset.offsets[sample] + dataset.first_inputs)
    _check_answers(answers, dataset, sample, "the ATmega328P")
    return {"avr_flash": flash_sizes[source], "avr_cycles": cycles.max()}


def _check_answers(answers, dataset, entry_indices, description):
    is_allowed = dataset.table.allowed[dataset.set_indices[entry_indices], answers] & (answers >= 0)
    assert is_allowed.all(), f"{description}: {np.count_nonzero(~is_allowed)} wrong answers"

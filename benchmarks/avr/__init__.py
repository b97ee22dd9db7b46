"""Running C on a simulated ATmega, for the benchmark and the tests.

It needs Debian's gcc-avr, avr-libc and libsimavr-dev.
"""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np

SOURCE_DIRECTORY = Path(__file__).parent
SIMAVR_HEADERS = Path("/usr/include/simavr")
AVAILABLE = bool(shutil.which("avr-gcc") and shutil.which("gcc") and SIMAVR_HEADERS.is_dir())
_EMPTY_MODEL = "int predict(const void *row) { (void)row; return 0; }"


class Footprint(NamedTuple):
    """What a model adds to a program, with the library routines that it calls."""

    flash: int
    ram: int  # Without the stack.


class Chip:
    """Builds programs around a C source that defines `int predict(const ... *row)`."""

    def __init__(self, directory, mcu="atmega328p"):
        self.directory, self.mcu = Path(directory), mcu

    def measure_footprint(self, source, *flags):
        """Link the source. Raises RuntimeError with the compiler's message if it does not fit."""
        return Footprint(
            *map(int, self._measure_sizes(source, flags) - self._measure_sizes(_EMPTY_MODEL, ()))
        )

    def run_rows(self, source, rows, *flags):
        """Return each row's answer, and the cycles that it takes beyond an empty call's."""
        rows = np.ascontiguousarray(rows)
        if not (self.directory / "simulator").exists():
            simulator = [f"-I{SIMAVR_HEADERS}", SOURCE_DIRECTORY / "simulator.c", "-lsimavr"]
            self._run_tool("gcc", "-O2", *simulator, "-o", "simulator")
        answers, cycles = self._simulate(source, rows, flags)
        return answers, cycles - self._simulate(_EMPTY_MODEL, rows[:1], ())[1]

    def _measure_sizes(self, source, flags):
        self._link(source, 1, flags)
        code, data, zeroed = map(int, self._run_tool("avr-size", "firmware.elf").split()[6:9])
        return np.array([code + data, data + zeroed])

    def _simulate(self, source, rows, flags):
        self._link(source, rows[:1].nbytes, flags)
        self._run_tool(
            "avr-objcopy", "-Obinary", "-j.text", "-j.data", "firmware.elf", "firmware.bin"
        )
        rows.tofile(self.directory / "rows.bin")
        self._run_tool("./simulator", self.mcu, "firmware.bin", "rows.bin", "results.bin")
        return np.fromfile(self.directory / "results.bin", np.int32).reshape(len(rows), 2).T

    def _link(self, source, row_bytes, flags):
        (self.directory / "model.c").write_text(source)
        gcc = ["avr-gcc", f"-mmcu={self.mcu}", "-Os", "-ffunction-sections", "-fdata-sections"]
        self._run_tool(*gcc, *flags, "-c", "model.c")
        firmware = [f"-DROW_BYTES={row_bytes}", SOURCE_DIRECTORY / "firmware.c", "model.o"]
        self._run_tool(*gcc, *firmware, "-Wl,--gc-sections", "-lm", "-o", "firmware.elf")

    def _run_tool(self, *command):
        process = subprocess.run(command, cwd=self.directory, capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(process.stderr)
        return process.stdout

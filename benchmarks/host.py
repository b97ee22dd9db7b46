"""Running C on this computer, which is fast enough to check every entry of a table."""

import ctypes
import subprocess
import tempfile
from pathlib import Path

import numpy as np

_LOOP = """#include <stdint.h>
int predict(const int32_t *x);
void predict_rows(const int32_t *rows, long row_count, long column_count, int32_t *answers) {
    for (long i = 0; i < row_count; i++) answers[i] = predict(rows + i * column_count);
}"""


class HostLibrary:
    """A C source that defines `int predict(const int32_t *x)`, compiled at -Os.

    Attributes
    ----------
    code_bytes, constant_bytes : int
    """

    def __init__(self, directory, source):
        directory = Path(tempfile.mkdtemp(dir=directory))  # A path is loaded only once.
        (directory / "model.c").write_text(source)
        (directory / "loop.c").write_text(_LOOP)
        for arguments in ["-c", "model.c"], ["-shared", "loop.c", "model.o", "-o", "model.so"]:
            subprocess.run(["gcc", "-Os", "-fPIC", *arguments], cwd=directory, check=True)
        listing = subprocess.check_output(["size", "-A", directory / "model.o"], text=True)
        sections = [line.split()[:2] for line in listing.splitlines() if line.startswith(".")]
        self.code_bytes, self.constant_bytes = (
            sum(int(size) for name, size in sections if name.startswith(prefixes))
            for prefixes in [".text", (".rodata", ".data")]
        )
        self._library = ctypes.CDLL(directory / "model.so")

    def run_rows(self, rows):
        """Return the answer for each of `rows`."""
        rows, answers = np.ascontiguousarray(rows, np.int32), np.zeros(len(rows), np.int32)
        self._library.predict_rows(rows.ctypes, *map(ctypes.c_long, rows.shape), answers.ctypes)
        return answers

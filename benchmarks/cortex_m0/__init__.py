"""Running C on an emulated Cortex-M0, for the benchmarks and the tests.

It needs Debian's gcc-arm-none-eabi and libnewlib-arm-none-eabi, and the Python package unicorn.
"""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import unicorn
from unicorn import arm_const

AVAILABLE = bool(shutil.which("arm-none-eabi-gcc"))
_LINKER_SCRIPT = Path(__file__).parent / "firmware.ld"
_FLASH_START = 0x1000  # As in the linker script. The page below it stays unmapped.
_RAM_START, _RAM_BYTES, _STACK_BYTES = 0x2000_0000, 0x2_0000, 0x1_0000
_STACK_TOP = _RAM_START + _RAM_BYTES  # The row is stored from here on.
_RETURN_ADDRESS = 0x1000_0000
_PAGE_BYTES = 0x1000
_MIN_WIDE_HALFWORD = 0xE800  # The first half of a 32-bit Thumb instruction is at least this.


class Measurements(NamedTuple):
    """The result of calling `predict` on some rows."""

    answers: np.ndarray
    instruction_counts: np.ndarray  # From the first instruction of `predict` to its return.
    stack_bytes: int  # The most that any row used.


class Firmware:
    """A C source that defines `int predict(const ... *row)`, linked at -Os with libgcc.

    Raises RuntimeError with the compiler's message if it does not compile or link. The source may
    not have static variables. `flags` may add libraries, such as "-lc".

    Attributes
    ----------
    flash_bytes : int
        The code, the constants, and the library routines that `predict` calls.
    """

    def __init__(self, directory, source, *flags):
        self.directory = Path(directory)
        (self.directory / "model.c").write_text(source)
        gcc = ["arm-none-eabi-gcc", "-mcpu=cortex-m0", "-mthumb", "-Os", "-nostdlib"]
        sections = ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
        output = ["-T", _LINKER_SCRIPT, "-o", "firmware.elf"]
        self._run_tool(*gcc, *sections, *output, "model.c", *flags, "-lgcc")
        self._run_tool("arm-none-eabi-objcopy", "-Obinary", "firmware.elf", "firmware.bin")
        self._image = (self.directory / "firmware.bin").read_bytes()
        self.flash_bytes = len(self._image)

    def list_symbols(self):
        """Return the names of the linked functions and arrays."""
        return self._run_tool("arm-none-eabi-nm", "--just-symbols", "firmware.elf").split()

    def run_rows(self, rows):
        """Call `predict` with a pointer to each of `rows`, whose dtype must be the C type."""
        rows = np.ascontiguousarray(rows)
        emulator = self._create_emulator(rows[:1].nbytes)
        block_lengths, instruction_count = {}, 0
        min_stack_pointer = _STACK_TOP

        def count_block(_emulator, address, size, _data):
            nonlocal instruction_count
            if (address, size) not in block_lengths:
                block_lengths[address, size] = self._count_instructions(address, size)
                # A block runs at one stack depth per caller, and frames have constant sizes.
                record_stack_pointer()
            instruction_count += block_lengths[address, size]

        def record_stack_pointer():
            nonlocal min_stack_pointer
            min_stack_pointer = min(min_stack_pointer, emulator.reg_read(arm_const.UC_ARM_REG_SP))

        emulator.hook_add(unicorn.UC_HOOK_BLOCK, count_block, end=_RETURN_ADDRESS - 1, begin=0)
        results = np.zeros((2, len(rows)), np.int64)
        for index in range(len(rows)):
            emulator.mem_write(_STACK_TOP, rows[index : index + 1].tobytes())
            emulator.reg_write(arm_const.UC_ARM_REG_R0, _STACK_TOP)
            emulator.reg_write(arm_const.UC_ARM_REG_SP, _STACK_TOP)
            emulator.reg_write(arm_const.UC_ARM_REG_LR, _RETURN_ADDRESS | 1)
            instruction_count = 0
            emulator.emu_start(_FLASH_START | 1, _RETURN_ADDRESS)
            results[:, index] = emulator.reg_read(arm_const.UC_ARM_REG_R0), instruction_count
        # The stack pointer shows reserved frames, and the overwritten bytes show the last push.
        stack = emulator.mem_read(_STACK_TOP - _STACK_BYTES, _STACK_BYTES)
        written_bytes = -(-len(stack.lstrip(b"\xa5")) // 4) * 4
        stack_bytes = max(written_bytes, _STACK_TOP - min_stack_pointer)
        return Measurements(results[0].astype(np.int32), results[1], stack_bytes)

    def _create_emulator(self, row_bytes):
        emulator = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_MCLASS)
        emulator.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M0)
        emulator.ctl_set_tcg_buffer_size(1 << 22)
        read_only = unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC
        emulator.mem_map(_FLASH_START, _round_to_pages(self.flash_bytes), read_only)
        emulator.mem_map(_RETURN_ADDRESS, _PAGE_BYTES, read_only)
        read_write = unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE
        emulator.mem_map(_RAM_START, _RAM_BYTES + _round_to_pages(row_bytes), read_write)
        emulator.mem_write(_FLASH_START, self._image)
        emulator.mem_write(_STACK_TOP - _STACK_BYTES, b"\xa5" * _STACK_BYTES)
        return emulator

    def _count_instructions(self, address, size):
        halfwords = np.frombuffer(self._image, "<u2", size // 2, address - _FLASH_START)
        count = index = 0
        while index < len(halfwords):
            index += 2 if halfwords[index] >= _MIN_WIDE_HALFWORD else 1
            count += 1
        return count

    def _run_tool(self, *command):
        process = subprocess.run(command, cwd=self.directory, capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(process.stderr)
        return process.stdout


def _round_to_pages(byte_count):
    return (byte_count // _PAGE_BYTES + 1) * _PAGE_BYTES

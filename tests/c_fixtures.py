"""Compilers and simulated chips for the tests of C headers."""

import runpy
import shutil
import subprocess
from functools import cache

import pytest

STRICT_FLAGS = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wconversion"]


@pytest.fixture
def compile_c(tmp_path):
    """Compile source text in the test's directory, with every warning an error."""
    if not (shutil.which("gcc") and shutil.which("g++")):
        pytest.skip("gcc or g++ is absent")

    def compile_source(source, output, *flags, language="c99"):
        compiler = ["g++", "-xc++"] if "++" in language else ["gcc", "-xc"]
        command = [*compiler, f"-std={language}", *STRICT_FLAGS, *flags, "-", "-o", output]
        process = subprocess.run(
            command, input=source, cwd=tmp_path, capture_output=True, text=True
        )
        if process.returncode:
            raise RuntimeError(process.stderr)
        return tmp_path / output

    return compile_source


@pytest.fixture(scope="session")
def create_chip(pytestconfig, tmp_path_factory):
    """A function from an AVR's name to a simulated chip."""
    avr = runpy.run_path(pytestconfig.rootpath / "benchmarks/avr/__init__.py")
    if not avr["AVAILABLE"]:
        pytest.skip("avr-gcc or simavr is absent")
    return cache(lambda mcu: avr["Chip"](tmp_path_factory.mktemp(mcu), mcu))


@pytest.fixture(scope="session")
def chip(create_chip):
    """A simulated ATmega328P."""
    return create_chip("atmega328p")


@pytest.fixture(scope="session")
def link_cortex_m0(pytestconfig, tmp_path_factory):
    """A function from a C source that defines `predict`, and compiler flags, to its `Firmware`."""
    cortex_m0 = runpy.run_path(pytestconfig.rootpath / "benchmarks/cortex_m0/__init__.py")
    if not cortex_m0["AVAILABLE"]:
        pytest.skip("arm-none-eabi-gcc is absent")
    return lambda *arguments: cortex_m0["Firmware"](tmp_path_factory.mktemp("arm"), *arguments)

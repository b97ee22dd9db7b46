"""Run pleatnet or its tests from this checkout, with nothing installed but Python.

    python3 run.py demo          any pleatnet command, with its arguments
    python3 run.py test          the tests, with any further arguments for pytest
    python3 run.py setup         only install what the tests need
    python3 run.py setup plot    install the named extras, such as plot, onnx, torch or dask

uv finds or downloads the Python of `.python-version`, creates `.venv` with it, and installs the
versions in `requirements.lock`.
"""

import hashlib
import os
import re
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
UV_ENVIRONMENT = ROOT / ".uv"
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def run_uv(*arguments: str) -> str:
    """Run uv in the checkout and return its standard output. The first call installs uv."""
    scripts = UV_ENVIRONMENT / SCRIPTS
    if not any(scripts.glob("uv*")):
        venv.create(UV_ENVIRONMENT, clear=True, with_pip=True)
        pip_install = [scripts / "python", "-m", "pip", "install", "-qq"]
        subprocess.run([*pip_install, "--constraint", ROOT / "requirements.lock", "uv"], check=True)
    # A pyenv shim exports the version that it chose, which would hide all others from uv.
    variables = {name: value for name, value in os.environ.items() if name != "PYENV_VERSION"}
    command = [scripts / "uv", *arguments]
    # Standard input may hold the user's table.
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    return subprocess.run(command, cwd=ROOT, env=variables, check=True, **streams).stdout.decode()


def get_stamp_path(requirement: str) -> Path:
    """Return the file that records that `requirement` is installed with the current settings."""
    settings = [".python-version", ".venv/pyvenv.cfg", "pyproject.toml", "requirements.lock"]
    contents = [(ROOT / name).read_bytes() for name in settings if (ROOT / name).exists()]
    digest = hashlib.sha256(b"".join([requirement.encode(), *contents])).hexdigest()
    return ENVIRONMENT / f"installed-{digest[:16]}"


def install_project(requirement: str) -> None:
    """Install `requirement` into `.venv`, which is rebuilt if it has another Python version."""
    if get_stamp_path(requirement).exists() and PYTHON.exists():
        return
    print("Installing into .venv; this happens once.", file=sys.stderr)
    version = (ROOT / ".python-version").read_text().strip()
    query = ["python", "find", "--show-version", str(PYTHON)]
    if not (PYTHON.exists() and run_uv(*query).startswith(f"{version}.")):
        run_uv("venv", "--quiet", "--clear", "--python", version, str(ENVIRONMENT))
    options = ["--quiet", "--python", str(PYTHON), "--constraint", "requirements.lock"]
    run_uv("pip", "install", *options, "--editable", requirement)
    get_stamp_path(requirement).touch()


def install_extras(extras: list[str]) -> None:
    """Install the project with `extras`. Exit on an unknown one, which uv would ignore."""
    pyproject = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    # Not tomllib, because the Python that runs this file may be older than 3.11.
    section = pyproject.split("[project.optional-dependencies]")[1].split("\n[")[0]
    available = re.findall(r"^([\w-]+) =", section, re.MULTILINE)
    for extra in extras:
        if extra not in available:
            sys.exit(f"There is no extra {extra!r}. Choose among {', '.join(available)}.")
    install_project(f".[{','.join(extras)}]")


def execute_python(*arguments: str) -> int:
    """Replace this process with `.venv`'s Python, so that Ctrl-C and `kill` reach it directly."""
    command = [str(PYTHON), *arguments]
    if os.name != "nt":
        os.execv(PYTHON, command)
    # Windows cannot replace a process. It sends Ctrl-C to both, and the child handles it.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command)


def main(arguments: list[str]) -> int:
    if arguments[:1] not in (["test"], ["setup"]):
        install_project(".")
        return execute_python("-m", "pleatnet", *arguments)
    if arguments[0] == "setup":
        install_extras(arguments[1:] or ["test"])
        return 0
    install_project(".[test]")
    workers = ["--numprocesses", "auto", "--maxprocesses", "4", "--dist", "loadfile"]
    os.chdir(ROOT)
    return execute_python("-m", "pytest", *workers, *arguments[1:])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except subprocess.CalledProcessError:
        sys.exit("The installation failed; see the message above.")
    except KeyboardInterrupt:
        sys.exit(130)

"""The finished page: one HTML file with its style, script and data inside."""

import base64
import json
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from pleatnet.utils.files import StrPath, write_atomically
from pleatnet.utils.plurals import format_count

_WEB_DIRECTORY = Path(__file__).resolve().with_name("web")
_IMPORT_PATTERN = re.compile(r'^import \{[^}]*\} from "([^"]+)";\n', re.MULTILINE)


@dataclass(frozen=True)
class Page:
    """A self-contained page. As the last line of a notebook cell, it shows itself.

    Attributes
    ----------
    html : str
    rows_drawn : int
        How many rows of the table it contains. For a compressed table, how many were checked.
    """

    html: str = field(repr=False)
    rows_drawn: int

    def save(self, path: StrPath) -> None:
        """Write the page to `path`."""
        write_atomically(path, self.html)

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles, keys and script apart from the notebook's.
        return (
            f'<iframe title="pleatnet explorer" srcdoc="{escape(self.html)}"'
            ' sandbox="allow-scripts" style="width: 100%; height: 860px; border: 0"></iframe>'
        )


def render_page(payload: dict[str, Any], title: str) -> Page:
    """Return the offline page of a classifier's `payload`."""
    row_count, included_count = payload["rowCount"], len(payload["ids"])
    column_count = len(payload["cells"] or payload["columns"])
    extent = f"{format_count(row_count, 'row')}, {format_count(column_count, 'column')}"
    if undrawn_count := len(payload["undrawn"]):
        extent += (
            f". A sample of {included_count - undrawn_count:,} is drawn; "
            f"M steps to {undrawn_count:,} more misses"
        )
    elif included_count < row_count:
        extent += f". {included_count:,} are drawn: a sample, with any missed or chosen rows added"
    extent += ". Counts and the proof use all" * bool(undrawn_count or included_count < row_count)
    panel_flags = {
        "several_routes": len(payload["routes"]) > 1,
        "dial": payload["dial"] is not None,
    }
    values = {"extent": extent, "row_word": payload["rowWord"], **panel_flags}
    return Page(
        fill_template(_WEB_DIRECTORY, "page.html", payload, title, **values), included_count
    )


def fill_template(directory: Path, name: str, payload: Any, title: str, **values: Any) -> str:
    """Render the template `name`, with `payload`, the style and `directory`'s main.js inlined.

    The template may extend the explorer's own.
    """
    loader = FileSystemLoader([directory, _WEB_DIRECTORY])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    style_paths = [
        _WEB_DIRECTORY / "style" / f"{style}.css" for style in ("theme", "panels", "layout")
    ]
    style_paths += directory.glob("*.css")
    return environment.get_template(name).render(
        title=title.encode(errors="replace").decode(),  # A file's name may not be valid text.
        payload=compress_payload(payload),
        style=Markup("\n".join(style.read_text("utf-8") for style in style_paths)),
        script=Markup("\n".join(_collect_modules(directory / "main.js", set()))),
        **values,
    )


def to_json(content: Any) -> str:
    """Return JSON, with numpy values and dataclasses allowed."""
    return json.dumps(content, default=_to_builtin, separators=(",", ":"), allow_nan=False)


def compress_payload(content: Any) -> str:
    """Return `content` as JSON, deflated and in base64, which is small and inert inside a page."""
    return deflate_bytes(to_json(content).encode())


def deflate_bytes(data: bytes) -> str:
    """Return `data` deflated, in base64."""
    return base64.b64encode(zlib.compress(data)).decode()


def _to_builtin(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else vars(value)


def _collect_modules(path: Path, visited_paths: set[Path]) -> list[str]:
    """Return a JavaScript module's source after that of its imports. They will share one scope."""
    if path in visited_paths:
        return []
    visited_paths.add(path)
    source = path.read_text("utf-8")
    dependencies = [(path.parent / name).resolve() for name in _IMPORT_PATTERN.findall(source)]
    return [
        *(
            text
            for dependency in dependencies
            for text in _collect_modules(dependency, visited_paths)
        ),
        _IMPORT_PATTERN.sub("", source),
    ]

"""The Jinja environment for C templates."""

import jinja2

from pleatnet.utils.c_source import text
from pleatnet.utils.c_source.constants import format_c_type, format_offset, format_read


def create_environment(*packages: str) -> jinja2.Environment:
    """Return an environment for the templates of `packages`, and the shared ones."""
    loaders = [jinja2.PackageLoader(name) for name in (*packages, "pleatnet.utils.c_source")]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        comment=text.escape_comment,
        literal=text.format_string_literal,
        integer_literal=text.format_integer_literal,
        c_type=format_c_type,
    )
    environment.globals.update(read=format_read, offset=format_offset)
    return environment

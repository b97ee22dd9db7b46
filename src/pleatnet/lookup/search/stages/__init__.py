"""The search for programs that are one staged table. `front.py` has the overview."""

from pleatnet.lookup.search.stages.front import search_staged_programs

__all__ = ["search_staged_programs"]

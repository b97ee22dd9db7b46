"""Text in a legacy code page is read correctly or refused, rather than garbled."""

import re

import pytest

from pleatnet import read_table
from pleatnet.errors import TableError


def write_table(directory, cells, encoding):
    """Write `cells` after many ASCII rows, and return the path."""
    rows = [f"{index}.5,plain" for index in range(2000)] + [f"1.5,{cell}" for cell in cells]
    (path := directory / "table.csv").write_text("\n".join(["x,label", *rows]), encoding=encoding)
    return path


@pytest.mark.parametrize(
    ("encoding", "cells"),
    [
        ("cp1250", ["Plzeň", "Český Těšín", "Říčany", "červený"]),
        ("cp1251", ["Москва", "Казань", "нет"]),
        ("cp1253", ["Αθήνα", "Πάτρα", "Θεσσαλονίκη"]),
        ("gbk", ["北京", "上海", "中国人民"]),
        ("mac_roman", ["Orléans", "Nîmes", "été", "société"]),
    ],
)
def test_other_code_page_is_refused_with_an_encoding_that_reads_it(encoding, cells, tmp_path):
    path = write_table(tmp_path, cells, encoding)
    with pytest.raises(TableError, match="probably") as raised:
        read_table(path)
    suggestion = re.search(r"encoding='(.+?)'", str(raised.value))[1]
    assert read_table(path, encoding=suggestion).frame["label"].tolist()[-len(cells) :] == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["Zürich", "Größe"],
        ["Orléans", "Nîmes", "été"],
        ["José Peña", "Søren", "Björk", "João", "Þórður"],
        ["Città", "Forlì", "può"],
        ["°C", "µmol", "m²", "€", "it’s"],
        ["£"],
    ],
)
def test_western_european_text_is_read(cells, tmp_path):
    with pytest.warns(UserWarning, match="Windows-1252"):
        table = read_table(write_table(tmp_path, cells, "cp1252"))
    assert table.frame["label"].tolist()[-len(cells) :] == cells

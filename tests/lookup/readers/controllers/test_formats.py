import gzip

import pytest

from pleatnet.errors import TableError
from pleatnet.lookup.readers.controllers import read_controller, sources

CONTROLLER = "#PERMISSIVE\n#BEGIN 1 1\n" + "".join(f"{x},{x * x % 7}\n" for x in range(200))


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize(
    "content",
    [
        "",
        "x,y\n1,2\n",
        "12:30,open\n",
        "12:30\topen\n",
        "# permissive modes\nx,y\n1,2\n",
        '[{"c": 1, "s": 2}]',
        b"\x93NUMPY\xff\x00",
        "#\n" * 9000,
        " \n" * 9000,
    ],
    ids=lambda content: repr(content[:12]),
)
def test_other_files_are_not_controllers(read_files, content, is_zipped):
    assert read_files({"a.csv": content}, is_zipped) is None


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{"version":1.0,"type":"state->regressor"}', "UPPAAL"),
        ("a.dump", "Strategy:\n\nState: ( P.A ) v=1\nWhen you are in true, take", "UPPAAL"),
        ("a.cube", "0 0 0\n", r"\.cube"),
        ("a.txt", 'TITLE "warm"\nLUT_3D_SIZE 2\n0 0 0\n', r"\.cube"),
        ("a.sta", "(x,y)\n0:(0,0)\n", "PRISM states file"),
        ("a.tra", "2 2\n0 1 1\n", "type=actions"),
        ("a.txt", "_" * 67 + "\nFully defined memoryless deterministic scheduler:\n", "as JSON"),
    ],
)
def test_unsupported_formats_are_named(read_files, name, content, message, is_zipped):
    with pytest.raises(TableError, match=message):
        read_files({name: content}, is_zipped)


def test_archive_of_several_controllers_is_rejected(read_files):
    with pytest.raises(TableError, match=r"several controllers: a\.csv and b\.csv"):
        read_files({"a.csv": CONTROLLER, "b.csv": CONTROLLER}, is_zipped=True)


@pytest.mark.parametrize("is_zipped", [False, True])
def test_uncompressed_size_is_limited(read_files, monkeypatch, is_zipped):
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", len(CONTROLLER))
    assert read_files({"a.csv": CONTROLLER}, is_zipped).entry_count == 200
    with pytest.raises(TableError, match="bytes uncompressed, which is the limit"):
        read_files({"a.csv": CONTROLLER + "\n"}, is_zipped)


def test_gzip_stream_is_limited_and_checked(read_files, monkeypatch):
    compressed = gzip.compress(CONTROLLER.encode())
    with pytest.raises(TableError, match="compressed file is damaged"):
        read_files({"a.csv.gz": compressed[:-20]})
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", len(CONTROLLER) - 1)
    with pytest.raises(TableError, match="bytes uncompressed, which is the limit"):
        read_files({"a.csv.gz": compressed})


def test_damaged_archive_is_rejected(read_files, tmp_path):
    read_files({"a.csv": CONTROLLER}, is_zipped=True)
    path = tmp_path / "archive.zip"
    content = path.read_bytes()
    for damaged in (content[:200], content[:200] + bytes(8) + content[208:]):
        path.write_bytes(damaged)
        with pytest.raises(TableError, match="compressed file is damaged"):
            read_controller(path)

"""Placement of constants: AVR flash above 64 KiB, arrays above 32,767 bytes, and the ESP8266."""

import re
import shutil
import subprocess
from functools import cache

import numpy as np
import pytest

from pleatnet import Network, PleatClassifier, export

STRICT = ("-Wall", "-Wextra", "-Werror", "-Wconversion", "-Wshadow")
C99, CPP = ("-std=c99", "-pedantic", *STRICT), ("-xc++", "-std=gnu++11", *STRICT)
USER_FLASH = "-DPLEATNET_FLASH=PROGMEM"
USER_READ = "-DPLEATNET_READ(kind,p)=pgm_read_##kind(p)"
LINKAGE = '#ifdef __cplusplus\nextern "C"\n#endif\n'
PADDING_SECTION = ".progmem.gcc_padding"  # The linker puts it before all other PROGMEM data.


def create_padding(byte_count):
    """Return C source that moves every PROGMEM array up by `byte_count` bytes."""
    return (
        f'__asm__(".pushsection {PADDING_SECTION},\\"a\\"\\n.global padding\\n'
        f'padding: .space {byte_count}, 0x55\\n.popsection");\n'
    )


@cache
def create_models():
    """Return a model and integer rows of 3 columns for each kind of header, by header name."""
    rng = np.random.default_rng(0)
    X = np.unique(rng.integers(0, 12, (150, 3)), axis=0)
    y = np.array(["low", "mid", "high"])[(X + rng.normal(0, 3, X.shape)).argmax(axis=1)]
    options = {
        "cuts": {"precision": "float32"},
        "slots": {"precision": "float32", "max_width": None},
        "integer": {"precision": "int32"},
    }
    X = X * 5_000 + rng.integers(0, 5_000, X.shape)  # Large enough to need 32-bit sums.
    models = {name: (PleatClassifier(effort=0, **options[name]).fit(X, y), X) for name in options}
    table = (np.indices((12, 12, 12)).sum(axis=0) // 12 + (rng.random((12,) * 3) < 0.1)) % 3
    packed = PleatClassifier(objective="bytes", effort=0)
    packed.fit(np.argwhere(np.ones(table.shape)), table.ravel())
    return models | {"packed": (packed, X // 5_000)}


def create_source(directory):
    """Return a program with every kind of header, its rows, and their expected results.

    A row's first value selects the header. The result is the first character of the label.
    """
    headers, cases, rows, expected = "", "", [], []
    for index, (name, (model, X)) in enumerate(create_models().items()):
        headers += export(model, directory / f"{name}.h").path.read_text()
        inputs = "reals" if name in ("cuts", "slots") else "row + 1"
        cases += f"if (row[0] == {index}) {name}_copy_label({name}_predict({inputs}), label);\n"
        rows.append(np.insert(X[::3], 0, index, axis=1))
        expected += [ord(str(label)[0]) for label in model.predict(X[::3])]
    function = f"""int predict(const int32_t *row) {{
        const float reals[] = {{(float)row[1], (float)row[2], (float)row[3]}};
        char label[8];
        label[0] = 0;
        {cases}
        return label[0];
    }}\n"""
    return headers + LINKAGE + function, np.vstack(rows).astype(np.int32), expected


@pytest.mark.parametrize(
    ("padding", "flags"),
    [
        (2, C99),
        (72_000, (*C99, "-mrelax")),
        (72_000, CPP),
        (140_000, (*C99, "-O0")),
        (64_500, (*C99, USER_FLASH)),  # The arrays straddle 64 KiB.
        (64_500, (*C99, USER_FLASH, USER_READ)),
    ],
)
def test_avr_reads_every_kind_of_header_at_any_address(padding, flags, create_chip):
    chip = create_chip("atmega2560")
    source, rows, expected = create_source(chip.directory)
    reference = "extern const char padding[]; const char *volatile keep = padding;\n"
    source = create_padding(padding) + reference + source.replace("label[0] = 0;", "(void)keep;")
    assert chip.run_rows(source, rows, *flags)[0].tolist() == expected
    assert chip.measure_footprint(source, *flags).flash > padding


@pytest.mark.parametrize("flags", [(), ("-DPLEATNET_READ(kind,p)=(*(p))",)])
def test_large_avr_keeps_constants_in_ram_on_request(flags, create_chip):
    chip = create_chip("atmega2560")
    source, rows, expected = create_source(chip.directory)
    assert chip.run_rows(source, rows, *C99, "-DPLEATNET_FLASH=", *flags)[0].tolist() == expected


def test_small_avr_uses_only_near_reads(chip):
    source, _, _ = create_source(chip.directory)
    command = ["avr-gcc", "-mmcu=atmega328p", "-Os", "-std=c99", "-xc", "-S", "-o-", "-"]
    assembly = subprocess.check_output(command, input=source, text=True)
    assert "lpm" in assembly
    assert not re.search("elpm|hh8", assembly)


def create_network_source(directory, depths):
    """Return a program with a deep net for each depth, its rows, and a hash of each output.

    A net's hidden layers are one array of 960 bytes a layer.
    """
    rng, headers, cases, rows, expected = np.random.default_rng(0), "", "", [], []
    for index, depth in enumerate(depths):
        # Permutations and small integer biases keep the arithmetic exact.
        layers = [(rng.permutation(np.eye(15)), rng.integers(0, 9, 15)) for _ in range(depth)]
        net = Network(layers, (rng.integers(1, 9, 15), 0), "float32")
        headers += export(net, directory / f"net{index}.h").path.read_text()
        cases += f"if (row[0] > {index} - 0.5f) net{index}_forward(row + 1, &output);\n"
        X = rng.integers(0, 99, (2, 15))
        rows.append(np.insert(X, 0, index, axis=1))
        expected += (net.forward(X) % 127).tolist()
    body = f"float output = 0; {cases} return (int)((long)output % 127);"
    source = f"{headers}{LINKAGE}int predict(const float *row) {{ {body} }}\n"
    return source, np.vstack(rows).astype(np.float32), expected


@pytest.mark.parametrize(
    ("mcu", "depths", "flags"),
    [
        ("atmega2560", (30, 30, 30), C99),
        ("atmega2560", (39, 80, 3), CPP),
        ("atmega2560", (39, 80), (*C99, USER_READ)),
        ("atmega644", (39,), C99),
    ],
)
def test_avr_reads_large_arrays(mcu, depths, flags, create_chip):
    chip = create_chip(mcu)
    source, rows, expected = create_network_source(chip.directory, depths)
    assert chip.run_rows(source, rows, *flags)[0].tolist() == expected
    footprint = chip.measure_footprint(source, *flags)
    assert footprint.flash > 960 * sum(depths)
    assert footprint.ram == 0


def test_large_headers_leave_other_progmem_data_within_near_reads(create_chip):
    chip = create_chip("atmega2560")
    source, rows, expected = create_network_source(chip.directory, [80])
    before, after = (f"const uint8_t {name}[] PROGMEM = {{1, 2, 3}};\n" for name in "ab")
    source = f"#include <avr/pgmspace.h>\n{before}{source}{after}"
    reads = "extern const uint8_t b[]; return pgm_read_byte(a + 2) - pgm_read_byte(b) - 2 + "
    source = source.replace("return (int)((long)", reads + "(int)((long)")
    assert chip.run_rows(source, rows, *C99)[0].tolist() == expected


def test_avr_reads_a_large_integer_header(create_chip):
    rng, chip = np.random.default_rng(0), create_chip("atmega2560")
    X, y = rng.choice(10**7, (45_000, 1), replace=False), rng.integers(2, size=45_000)
    clf = PleatClassifier(precision="int32", projection=[1], effort=0).fit(X, y)
    source = export(clf, chip.directory / "model.h").path.read_text()
    assert "_chunk_2[" in source
    source += "int predict(const model_input *x) { return model_predict(x); }\n"
    assert np.array_equal(chip.run_rows(source, X[:500].astype(np.int32), *C99)[0], y[:500])


def test_header_larger_than_the_avr_flash_does_not_build(chip):
    source, _, _ = create_network_source(chip.directory, [39])
    with pytest.raises(RuntimeError, match="exceed this chip's flash"):
        chip.measure_footprint(source, *C99)


@pytest.mark.skipif(not shutil.which("xtensa-lx106-elf-gcc"), reason="gcc-xtensa-lx106 is absent")
@pytest.mark.parametrize("flags", [(*C99, "-Os"), (*CPP, "-O2", "-DESP8266")])
def test_esp8266_keeps_constants_in_flash_and_loads_whole_words(flags, tmp_path):
    def compile_source(*options):
        command = ["xtensa-lx106-elf-gcc", "-xc", *flags, "-ffreestanding", *options, "-"]
        return subprocess.check_output(command, input=source, text=True, cwd=tmp_path)

    source, _, _ = create_source(tmp_path)
    compile_source("-c", "-o", "model.o")
    listing = subprocess.check_output(["xtensa-lx106-elf-size", "-A", tmp_path / "model.o"])
    sizes = {name: int(size) for name, size in re.findall(r"(?m)^(\.\S+) +(\d+)", listing.decode())}
    weight_bytes = sum(
        export(m, tmp_path / "m.h").weight_bytes for m, _ in create_models().values()
    )
    assert sizes[".irom.text"] >= weight_bytes
    assert sum(sizes[name] for name in sizes if name.startswith((".rodata", ".data", ".bss"))) == 0
    # With 32-bit sums and no read of `label`, every narrow load would be one from flash.
    source = source.replace("return label[0]", "return 0")
    source = source.replace("char label[8]", "extern char label[8]")
    assert not re.search(narrow_load := r"\bl(8ui|16ui|16si)\b", compile_source("-S", "-o-"))
    assert re.search(narrow_load, compile_source("-S", "-o-", "-DPLEATNET_READ(kind,p)=(*(p))"))


@pytest.mark.parametrize("flags", [("-DESP8266",), ("-DPLEATNET_READ(kind,p)=(*(p))",)])
def test_aligned_and_user_reads_give_the_same_answers(flags, compile_c, tmp_path):
    source, rows, expected = create_source(tmp_path)
    source += """#include <stdio.h>
        int main(void) {
            int32_t row[4];
            while (fread(row, sizeof row, 1, stdin)) putchar(predict(row));
        }\n"""
    program = compile_c(source, "main", "-O2", *flags)
    assert list(subprocess.check_output([program], input=rows.tobytes())) == expected

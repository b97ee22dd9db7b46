import numpy as np
import pytest

from pleatnet.lookup.decoder import decode_answers
from pleatnet.lookup.encoder.assembly import Assembler
from pleatnet.lookup.encoder.blocks import compute_block_bytes, encode_blocks
from pleatnet.lookup.encoder.opcodes import Opcodes
from pleatnet.lookup.program import Layout


@pytest.mark.parametrize("label_count", [2, 5, 300])
def test_each_block_of_a_batch_decodes_to_its_codes_and_has_the_estimated_size(label_count):
    rng = np.random.default_rng(0)
    cell_counts, uses_palette = rng.integers(1, 40, 30), rng.random(30) < 0.7
    block_codes = [
        rng.choice(rng.integers(label_count, size=rng.integers(1, 9)), cell_count)
        for cell_count in cell_counts
    ]
    opcodes = Opcodes.from_layout(Layout((0,), (1,), label_count, False))
    leaves = encode_blocks(np.concatenate(block_codes), cell_counts, opcodes, uses_palette)
    for leaf, codes, may_have_palette in zip(leaves, block_codes, uses_palette, strict=True):
        program = Assembler(leaf, Layout((0,), (len(codes),), label_count, False)).assemble()
        assert decode_answers(program, np.arange(len(codes))[:, None]).tolist() == codes.tolist()
        distinct_count = len(set(codes))
        has_palette = may_have_palette and (distinct_count - 1).bit_length() < opcodes.code_bits
        byte_counts = compute_block_bytes(len(codes), distinct_count, opcodes.code_bits)
        assert len(leaf.data) == byte_counts[int(has_palette)]

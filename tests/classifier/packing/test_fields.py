from hypothesis import given
from hypothesis import strategies as st

from pleatnet.classifier.packing import Field, concatenate_fields


@given(st.lists(st.integers(-(2**40), 2**40), min_size=1, max_size=9), st.integers(1, 99))
def test_field_round_trips_through_bit_stream(multiples, factor):
    values = [factor * multiple for multiple in multiples]
    prefix, field = Field.from_values([0, 5, 7]), Field.from_values(values)
    bits = int.from_bytes(concatenate_fields([prefix, field]).tobytes(), "little") >> 9
    codes = [bits >> i * field.width & (2**field.width - 1) for i in range(len(values))]
    assert [field.minimum + field.step * code for code in codes] == values


def test_empty_bit_stream_is_padded_for_a_four_byte_load():
    assert len(concatenate_fields([Field.from_values([7])])) == 4

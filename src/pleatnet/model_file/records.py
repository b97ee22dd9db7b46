"""Conversion between the package's records and JSON types.

A record is stored as an object with the keys that `keys.KEY_MAPS` gives it, and is decoded by its
type annotations. A key that is absent from the file takes the field's default.
"""

from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from pleatnet.errors import PleatnetError
from pleatnet.model_file.keys import KEY_MAPS, get_field_names
from pleatnet.network import Network
from pleatnet.utils.arrays import Bools, Floats, Ints

_DTYPES: dict[Any, type] = {
    Floats: np.float64,
    Ints: np.int64,
    Bools: np.bool_,
    NDArray[np.uint8]: np.uint8,
}
_get_field_types = cache(get_type_hints)


def encode_value(value: Any) -> Any:
    """Return `value` in JSON types. Raises PleatnetError for a type that the format lacks."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Network):
        stacks = [
            [weights.shape, weights.ravel(), biases.ravel()] for weights, biases in value.stacks
        ]
        value = {"precision": value.precision, "stacks": stacks, "output": list(value.output)}
    elif map_keys := KEY_MAPS.get(type(value)):
        value = map_keys(value)
    if isinstance(value, dict):
        return {key: encode_value(item) for key, item in value.items()}
    if type(value) in (list, tuple):  # Excludes named tuples, which need keys.
        return [encode_value(item) for item in value]
    raise PleatnetError(f"A model that holds a {type(value).__name__} cannot be saved.")


def decode_value(annotation: Any, stored: Any) -> Any:
    """Return the value of type `annotation` that `encode_value` converted to `stored`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in _DTYPES:
        return np.array(stored, _DTYPES[annotation])
    if annotation is Network:
        return _decode_network(stored)
    if annotation in KEY_MAPS:
        return _decode_record(annotation, stored)
    if origin in (Union, UnionType):
        members = [member for member in arguments if member is not NoneType]
        return stored if stored is None or len(members) > 1 else decode_value(members[0], stored)
    if origin is list and arguments[0] not in (int, str):
        return [decode_value(arguments[0], item) for item in stored]
    return stored


def _decode_record(record_type: type, stored: dict[str, Any]) -> Any:
    field_names, field_types = get_field_names(record_type), _get_field_types(record_type)
    fields = {}
    for key, value in stored.items():
        if (name := field_names.get(key)) is None:
            raise ValueError(f"it has the unknown key {key!r}")
        fields[name] = decode_value(field_types[name], value)
    return record_type(**fields)


def _decode_network(stored: dict[str, Any]) -> Network:
    """Decode a `Network` whose stacks are each [(layers, out, in), flat weights, flat biases]."""
    stacks = [
        (np.reshape(weights, shape), np.reshape(biases, shape[:2]))
        for shape, weights, biases in stored["stacks"]
    ]
    output_weights, output_bias = stored["output"]
    return Network.from_stacks(stacks, (output_weights, output_bias), stored["precision"])

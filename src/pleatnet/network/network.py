"""A ReLU network, and its evaluation."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from pleatnet.errors import PleatnetError
from pleatnet.network import importers
from pleatnet.network.bump import Bump
from pleatnet.network.bump_layers import merge_bumps
from pleatnet.network.forward import apply_layer, build_forward_steps
from pleatnet.utils.arrays import Floats, Ints, Layer, Precision, Stack

_VALUES_PER_CHUNK = 1 << 20  # Bounds the memory that a wide layer takes.
_LayerLike = tuple[ArrayLike, ArrayLike]


class Layers(Sequence[Layer]):
    """The hidden layers as (W, b) pairs: views into the stacks, made on demand."""

    def __init__(self, stacks: Sequence[Stack]) -> None:
        self._stacks = stacks

    def __len__(self) -> int:
        return sum(len(weights) for weights, _ in self._stacks)

    def __iter__(self) -> Iterator[Layer]:
        for weights, biases in self._stacks:
            yield from zip(weights, biases, strict=True)

    @overload
    def __getitem__(self, index: int) -> Layer: ...
    @overload
    def __getitem__(self, index: slice) -> list[Layer]: ...
    def __getitem__(self, index: int | slice) -> Layer | list[Layer]:
        position = range(len(self))[index]
        if isinstance(position, range):
            return [self[layer_index] for layer_index in position]
        for weights, biases in self._stacks:
            if position < len(weights):
                return weights[position], biases[position]
            position -= len(weights)
        raise IndexError(index)

    def __repr__(self) -> str:
        return f"<{len(self):,} layers>"


class Network:
    """Hidden ReLU layers followed by a linear output.

    Parameters
    ----------
    layers : iterable of (W, b)
        W is shaped (out, in) and b (out,). A layer maps X to ``relu(X @ W.T + b)``.
    output : (w, b)
        With one output, w is shaped (in,) and b is a number: the output is ``X @ w + b``, and
        positive means yes. With several, w is shaped (outputs, in) and b (outputs,), and the
        answer is the index of the largest.
    precision : {"float64", "float32"}, optional
        By default float32 if all the weight arrays are, and otherwise float64.

    Examples
    --------
    >>> net = Network([([[1], [-1]], [0, 0])], ([-1, -1], 0.5))
    >>> net.forward([[-1], [0], [1]]).tolist()
    [-0.5, 0.5, -0.5]
    """

    stacks: list[Stack]
    output: tuple[Floats, Any]

    def __init__(
        self, layers: Iterable[_LayerLike], output: _LayerLike, precision: Precision | None = None
    ) -> None:
        stacks = [(np.asarray(weights)[None], np.asarray(bias)[None]) for weights, bias in layers]
        self._set_parameters(stacks, output, precision, copy=True)

    @classmethod
    def from_stacks(
        cls,
        stacks: Iterable[Stack],
        output: _LayerLike,
        precision: Precision | None = None,
        copy: bool = True,
    ) -> Self:
        """Build a net from stacks of same-shaped layers, rounding them to `precision`.

        A stack is a pair of arrays, W (depth, out, in) and b (depth, out). With ``copy=False``,
        the net may share memory with them.
        """
        net = cls.__new__(cls)
        net._set_parameters([stack for stack in stacks if len(stack[0])], output, precision, copy)
        return net

    @staticmethod
    def from_sklearn(mlp: Any) -> Network:
        """Copy a linear classifier or ReLU MLP, alone or behind scalers, up to its logits."""
        return _copy_host_model(importers.SklearnHost(mlp))

    @staticmethod
    def from_torch(sequential: Any) -> Network:
        """Copy a module that is one chain of dense layers and ReLUs, up to its logits."""
        return _copy_host_model(importers.TorchHost(sequential))

    @staticmethod
    def from_onnx(path: Any) -> Network:
        """Copy an ONNX file or `ModelProto` that is one chain of layers, up to its logits."""
        return _copy_host_model(importers.OnnxHost(path))

    def with_bumps(self, bumps: Sequence[Bump]) -> Network:
        """Return one chain of layers that adds these bumps to the outputs."""
        if not bumps:
            return self
        *layers, output = merge_bumps([*self.layers, self.readout], bumps)
        stacks = [(weights[None], bias[None]) for weights, bias in layers]
        return Network.from_stacks(stacks, output, self.precision, copy=False)

    def to_torch(self) -> Any:
        """Return an `nn.Sequential` of Linear and ReLU, at this net's precision."""
        return importers.build_torch_sequential([*self.layers, self.readout])

    def _set_parameters(
        self, stacks: list[Stack], output: _LayerLike, precision: Precision | None, copy: bool
    ) -> None:
        """Validate the shapes, and merge consecutive layers of the same shape into one stack."""
        readout, offset = np.asarray(output[0]), np.asarray(output[1])
        if offset.size == 1:
            readout, offset = np.atleast_1d(np.squeeze(readout)), offset.reshape(())
        if precision is None:
            is_float32 = all(w.dtype == np.float32 for w in [readout, *(w for w, _ in stacks)])
            precision = "float32" if is_float32 else "float64"
        _check_shapes(stacks, readout, offset)
        self.stacks = []
        for _, group in groupby(stacks, key=lambda stack: stack[0].shape[1:]):
            joined = [
                np.concatenate(parts) if copy or parts[1:] else parts[0]
                for parts in zip(*group, strict=True)
            ]
            weights, biases = (np.ascontiguousarray(array, precision) for array in joined)
            self.stacks.append((weights, biases))
        self.output = np.array(readout, precision, order="C"), offset.astype(precision)[()]

    @property
    def layers(self) -> Layers:
        """The hidden layers, as a sequence of (W, b)."""
        return Layers(self.stacks)

    @property
    def readout(self) -> Layer:
        """The output layer as W (n_outputs, in) and b (n_outputs,), even if n_outputs is 1."""
        return np.atleast_2d(self.output[0]), np.atleast_1d(self.output[1])

    @property
    def precision(self) -> Precision:
        """The type of the weights and of the arithmetic."""
        return "float32" if self.output[0].dtype == np.float32 else "float64"

    @property
    def n_inputs(self) -> int:
        """The number of columns that the net reads."""
        return self.stacks[0][0].shape[2] if self.stacks else self.output[0].shape[-1]

    @property
    def n_outputs(self) -> int:
        """The number of outputs."""
        return self.output[1].size

    @property
    def widths(self) -> Ints:
        """The width of each hidden layer."""
        shapes = np.array([biases.shape for _, biases in self.stacks], int).reshape(-1, 2)
        return np.repeat(shapes[:, 1], shapes[:, 0])

    @property
    def depth(self) -> int:
        """The number of hidden layers."""
        return len(self.layers)

    @property
    def width(self) -> int:
        """The widest hidden layer's width, or 0 without one."""
        return max((biases.shape[1] for _, biases in self.stacks), default=0)

    @property
    def size(self) -> int:
        """The number of hidden neurons."""
        return sum(biases.size for _, biases in self.stacks)

    @property
    def n_parameters(self) -> int:
        """The number of weights and biases, zeros included."""
        return sum(w.size + b.size for w, b in [*self.stacks, self.readout])

    @property
    def capacity(self) -> int:
        """The number of distinct magnitudes other than 0 and 1 in each layer, summed."""
        tables = [np.hstack([w.reshape(len(w), -1), b]) for w, b in self.stacks]
        count = 0
        for table in [*tables, np.append(*self.output)[None]]:
            magnitudes = np.sort(np.abs(table), axis=1)
            count += int(np.sum((np.diff(magnitudes, axis=1, prepend=0) != 0) & (magnitudes != 1)))
        return count

    def forward(self, X: ArrayLike) -> Floats:
        """Return the output, shaped (rows,) or (rows, n_outputs), for X (rows, n_inputs)."""
        rows = self.check_rows(X).astype(self.precision, copy=False)
        steps, outputs = list(build_forward_steps(self.stacks, len(rows))), []
        chunk_rows = max(1, _VALUES_PER_CHUNK // max(1, self.width))
        for start in range(0, max(1, len(rows)), chunk_rows):
            values = rows[start : start + chunk_rows]
            for step in steps:
                values = step(values)
            outputs.append(values @ self.output[0].T + self.output[1])
        return np.concatenate(outputs)

    def answers(self, X: ArrayLike) -> Ints:
        """Return the index of each row's largest output; for a single output, 1 if positive."""
        output = self.forward(X)
        return output.argmax(axis=1) if self.n_outputs > 1 else (output > 0).astype(np.intp)

    def trace(self, X: ArrayLike) -> Iterator[Floats]:
        """Yield each hidden layer's values, shaped (rows, width), one layer at a time."""
        rows = self.check_rows(X).astype(self.precision, copy=False)
        for layer in self.layers:
            rows = apply_layer(rows, *layer)
            yield rows

    def check_rows(self, X: ArrayLike, name: str = "X") -> Floats:
        """Return X as a float matrix; raise, calling it `name`, unless it is (rows, n_inputs)."""
        rows = np.asarray(X)
        if rows.ndim != 2 or rows.shape[1] != self.n_inputs:
            raise PleatnetError(
                f"{name} has shape {rows.shape}, but this net reads (rows, {self.n_inputs})."
            )
        return rows if rows.dtype.kind == "f" else rows.astype(np.float64)

    def __repr__(self) -> str:
        return (
            f"Network(inputs={self.n_inputs}, depth={self.depth}, width={self.width}, "
            f"size={self.size}, precision={self.precision!r})"
        )


def _copy_host_model(host: importers.Host) -> Network:
    """Return the host's model, with any bumps, as a `Network`. Raise unless it is a chain."""
    host.require_chain()
    return Network(host.layers[:-1], host.layers[-1]).with_bumps(host.bumps)


def _check_shapes(stacks: list[Stack], readout: Floats, offset: Floats) -> None:
    """Raise unless each layer, and the readout, takes as many values as the previous one gives."""
    width, layer = None, 1
    for weights, biases in stacks:
        if weights.ndim != 3 or biases.shape != weights.shape[:2] or not weights.size:
            raise PleatnetError(
                f"Layer {layer} has W shaped {weights.shape[1:]} and b shaped {biases.shape[1:]}; "
                "they must be (out, in) and (out,)."
            )
        depth, output_width, input_width = weights.shape
        for layer_number, previous_width in [
            (layer, width or input_width),
            (layer + 1, output_width),
        ][:depth]:
            if previous_width != input_width:
                raise PleatnetError(
                    f"Layer {layer_number} reads {input_width} values, but the one before it "
                    f"gives {previous_width}."
                )
        width, layer = output_width, layer + depth
    input_shape = (width,) if width else readout.shape[-1:]
    if (
        offset.ndim > 1
        or not offset.size
        or not input_shape
        or readout.shape != offset.shape + input_shape
    ):
        raise PleatnetError(
            f"The output has w shaped {readout.shape} and b shaped {offset.shape}; "
            f"each output needs one weight for each of the {width or 'input'} values, and one bias."
        )

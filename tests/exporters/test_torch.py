import numpy as np
import pytest

torch = pytest.importorskip("torch")


def test_each_net_keeps_its_certified_answers(case):
    nets, rows = case.clf.networks_, case.certified
    for net, positive in zip(nets, case.clf.classes_[-len(nets) :], strict=True):
        module = net.to_torch()
        assert type(module) is torch.nn.Sequential
        kinds = [torch.nn.Linear, torch.nn.ReLU] * net.depth + [torch.nn.Linear]
        assert [type(layer) for layer in module] == kinds
        with torch.no_grad():
            outputs = module(torch.tensor(case.X)).numpy()
        assert np.array_equal(outputs[rows, 0] > 0, case.y[rows] == positive)

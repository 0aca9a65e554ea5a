import pytest
import torch
from torch.nn import functional as F

from circuitbook import arithmetic


def drawn(*shape):
    return 3 * torch.randn(shape, generator=torch.Generator().manual_seed(len(shape)))


@pytest.mark.parametrize("n_keys", [1, 11, 15, 16, 40])
def test_softmax(n_keys):
    scores = drawn(3, 2, n_keys, n_keys).where(torch.ones(n_keys, n_keys).tril() > 0, -torch.inf)
    torch.testing.assert_close(arithmetic.softmax(scores), scores.softmax(-1))


def test_the_gate_gives_the_tanh_gelu():
    x = drawn(1000).double()
    torch.testing.assert_close(x * arithmetic.gelu_gate(x), F.gelu(x, approximate="tanh"))


def test_linear():
    x, weight, bias = drawn(4, 5, 20), drawn(30, 20), drawn(30)
    torch.testing.assert_close(
        arithmetic.linear(x, weight, bias), F.linear(x, weight, bias), atol=1e-4, rtol=1e-5
    )

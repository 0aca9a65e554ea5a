import pytest
import torch
from hypothesis import settings

torch.set_num_threads(1)  # tiny tensors gain nothing from more, and training uses one
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def private_store(tmp_path, monkeypatch):
    """No test reads or writes the user's own models."""
    monkeypatch.setenv("CIRCUITBOOK_STORE", str(tmp_path / "my store"))

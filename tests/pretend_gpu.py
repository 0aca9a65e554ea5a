"""Finds code that mixes devices, on a machine with no GPU. This is not a run on one.

Every tensor stays on the CPU, but a mark on its storage makes it report ``cuda:0``. An operation
raises where CUDA would. Kernels, streams and memory are not modelled.
"""

from contextlib import nullcontext
from types import SimpleNamespace
from weakref import WeakSet

import torch
import torch._dynamo  # before the patches, which it would misread
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from circuitbook import devices
from circuitbook.training import library, sweep
from circuitbook.training.fast import cuda

CARD, HOST = torch.device("cuda:0"), torch.device("cpu")
REPORTED = {"device": CARD, "is_cpu": False, "is_cuda": True}
MAY_MIX = {
    "copy_", "view_as", "expand_as", "reshape_as", "tensor_split", "__set__", "__deepcopy__",
    "_has_compatible_shallow_copy_type",
}  # fmt: skip
graphs, marked_operations = WeakSet(), [0]
storage = torch._C.TensorBase.untyped_storage


def tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def on_card(tensor):
    return hasattr(storage(tensor), "on_card")


def marked(result, to_card=True):
    for tensor in tensors(result) if to_card else ():
        storage(tensor).on_card = True
    return result


def moved(tensor, *wanted, copy=False, **named):
    to_card, dtype = on_card(tensor), tensor.dtype
    for each in (*wanted, *named.values()):
        if isinstance(each, Tensor):
            to_card, dtype = on_card(each), each.dtype
        elif isinstance(each, torch.dtype):
            dtype = each
        elif isinstance(each, str | torch.device):
            to_card = torch.device(each).type == "cuda"
    return marked(tensor.to(dtype, copy=copy or to_card != on_card(tensor)), to_card)


def check_indexing(tensor, index, value=None):
    if not on_card(tensor) and any(on_card(each) and each.ndim for each in tensors(index)):
        raise RuntimeError("An index on cuda:0 cannot index a tensor on the CPU")
    parts = index if isinstance(index, tuple) else (index,)
    gathers = any(isinstance(part, list | tuple) or getattr(part, "ndim", 0) for part in parts)
    if gathers and getattr(value, "ndim", 0) and on_card(value) != on_card(tensor):
        raise RuntimeError("An indexed assignment found two devices")


class Marks(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name == "__get__" and function.__self__.__name__ in REPORTED and on_card(args[0]):
            return REPORTED[function.__self__.__name__]
        if name in ("to", "type_as", "cpu", "cuda"):
            return moved(*args, *[name] * (name in ("cpu", "cuda")), **kwargs)
        if kwargs.get("device") is not None and name != "_parse_to":
            to_card = torch.device(kwargs["device"]).type == "cuda"
            return marked(function(*args, **kwargs | {"device": HOST}), to_card)
        given = tensors(args, kwargs)
        if not any(map(on_card, given)):
            return function(*args, **kwargs)
        marked_operations[0] += 1
        if name in ("numpy", "__array__"):
            raise TypeError("A tensor on cuda:0 cannot become an array")
        if name in ("__getitem__", "__setitem__"):
            check_indexing(*args)
        elif name not in MAY_MIX:
            if any(not on_card(x) and (x.ndim or name in ("cat", "stack")) for x in given):
                raise RuntimeError(f"{name} found two devices")
            return marked(function(*args, **kwargs))
        return marked(function(*args, **kwargs), on_card(args[0]))


class Graph:
    def __init__(self):
        graphs.add(self)

    def replay(self):
        pass


def parse_to(*args, device=None, dtype=None, **_):
    device = next((torch.device(a) for a in args if isinstance(a, str | torch.device)), device)
    return device, next((a for a in args if isinstance(a, torch.dtype)), dtype), False, None


def install():
    """A T4, for the rest of this process. Worker processes train on the CPU."""
    vars(torch.cuda).update(
        device_count=lambda: 1,
        max_memory_reserved=lambda _=None: 0,
        get_device_capability=lambda _=None: (7, 5),
        get_arch_list=lambda: ["sm_75"],
        get_device_name=lambda _=None: "pretend GPU",
        get_device_properties=lambda _=None: SimpleNamespace(total_memory=16e9),
        **dict.fromkeys(["Stream", "current_stream", "synchronize"], lambda _=None: None),
        **dict.fromkeys(["stream", "graph"], lambda *_, **__: nullcontext()),
        CUDAGraph=Graph,
    )
    group, step = torch._C._group_tensors_by_device_and_dtype, cuda.Replayed.__call__
    torch._C._group_tensors_by_device_and_dtype = lambda *args: {
        (CARD if on_card(lists[0][0][0]) else device, dtype): lists
        for (device, dtype), lists in group(*args).items()
    }
    torch._C._nn._parse_to = parse_to
    cuda.Replayed.__call__ = lambda self, *batch: (
        self.step(*batch) if self.steps_taken > cuda.EAGER_STEPS else step(self, *batch)
    )
    devices._automatic = lambda: torch.device("cuda")
    library.train_missing = lambda jobs, store, _, **options: sweep.train_missing(
        jobs, store, HOST, **options
    )
    Marks().__enter__()

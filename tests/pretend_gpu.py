"""A pretend CUDA device. Tensors keep their real values in the CPU's memory, and must obey CUDA's rules.

A tensor is on the device if its storage is tagged, so views and `.data` follow it. A broken rule raises, as on CUDA.
Each point at which the host would wait for the device is noted. This says nothing of kernels, speed or memory.
"""

import os
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from fairtrial.training import devices, gpus

CUDA = torch.device("cuda", 0)
READS = {"item", "tolist", "__bool__", "__int__", "__float__", "__index__", "equal", "allclose", "__contains__"}
SHAPED_BY_VALUES = {"nonzero", "argwhere", "unique", "unique_consecutive", "masked_select", "bincount", "linalg_eigh"}
# These take no values from their other tensor.
ANY_DEVICES = {"__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "reshape_as", "backward", "grad"}


class PlacementError(RuntimeError):
    pass


def _tag(tensor):
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "place", "host")


def _tagged(tensor, place):
    with torch._C.DisableTorchFunction():
        tensor.untyped_storage().place = place
    return tensor


def on_gpu(tensor):
    return _tag(tensor) == "gpu"


def _flat(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for part in value for leaf in _flat(part)]
    return [value]


def _tensors(value):
    return [leaf for leaf in _flat(value) if isinstance(leaf, Tensor)]


def _kind(value):
    """`cuda`, `cpu` or `meta`, if the value names a device."""
    named = isinstance(value, torch.device) or (isinstance(value, str) and value.startswith(("cuda", "cpu", "meta")))
    return str(value).partition(":")[0] if named else None


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.waits = Counter()  # by operation and calling line
        self.faults = []  # kept too, in case a library swallows the error
        self.operations = 0

    def wait(self, name):
        frame = sys._getframe(1)
        while frame.f_code.co_filename == __file__ or "/torch/" in frame.f_code.co_filename:
            frame = frame.f_back
        self.waits[f"{name} at {frame.f_code.co_filename}:{frame.f_lineno}"] += 1

    def refuse(self, message):
        self.faults.append(message)
        raise PlacementError(message)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "_parse_to":
            return function(*args, **kwargs)
        if name == "__get__":
            return self.attribute(function, args[0])
        if name == "__deepcopy__":
            return _tagged(function(*args), _tag(args[0]))
        if name in ("to", "cpu", "cuda", "type_as"):
            return self.move(name, function, args, kwargs)
        if name in ("__getitem__", "__setitem__"):
            there = self.index(*args)
        elif name == "copy_":
            there = on_gpu(args[0])
            if isinstance(args[1], Tensor) and there != on_gpu(args[1]):
                self.wait("copy_")
        else:
            there = self.compute(name, args, kwargs)
        result = function(*args, **kwargs)
        if there:
            self.operations += 1
            given = {id(tensor) for tensor in _tensors((args, kwargs))}
            copied = name in ("tensor", "as_tensor") and not _tensors(args)  # as_tensor would share an array's memory
            result = result.clone() if copied else result
            for tensor in _tensors(result):
                if id(tensor) not in given:
                    _tagged(tensor, "gpu")
        return result

    def attribute(self, getter, tensor):
        name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
        if not on_gpu(tensor):
            return value
        if isinstance(value, Tensor):  # such as `grad`, which autograd has made out of our sight
            return _tagged(value, "gpu")
        return {"device": CUDA, "is_cuda": True, "is_cpu": False}.get(name, value)

    def move(self, name, function, args, kwargs):
        tensor, rest = args[0], [*args[1:], *kwargs.values()]
        kinds = [("cuda" if on_gpu(one) else "cpu") if isinstance(one, Tensor) else _kind(one) for one in rest]
        there = {"cpu": False, "cuda": True}.get(name if name in ("cpu", "cuda") else next(filter(None, kinds), None))
        there = on_gpu(tensor) if there is None else there
        if name not in ("cpu", "cuda"):
            plain = {key: "cpu" if _kind(one) == "cuda" else one for key, one in kwargs.items()}
            tensor = function(tensor, *("cpu" if _kind(one) == "cuda" else one for one in args[1:]), **plain)
        if there != on_gpu(args[0]):
            if not (there and _tag(args[0]) == "pinned" and kwargs.get("non_blocking")):
                self.wait("upload" if there else "download")
            tensor = tensor.clone()
        return _tagged(tensor, "gpu") if there else tensor

    def index(self, tensor, index, value=None):
        indices = _tensors(index)
        if not on_gpu(tensor):
            if any(on_gpu(one) and one.ndim for one in indices) or any(map(on_gpu, _tensors(value))):
                self.refuse("indices should be either on cpu or on the same device as the indexed tensor")
            return False
        parts = index if isinstance(index, tuple) else (index,)
        if any(one.dtype == torch.bool for one in indices):
            self.wait("mask")
        elif any(isinstance(one, list | np.ndarray) for one in parts) or any(not on_gpu(one) for one in indices):
            self.wait("upload")
        if isinstance(value, Tensor) and value.ndim and not on_gpu(value):
            if indices:
                self.refuse("index_put found at least two devices, cuda:0 and cpu")
            self.wait("upload")
        return True

    def compute(self, name, args, kwargs):
        """Whether the result is on the device."""
        tensors = _tensors((args, kwargs))
        there = any(map(on_gpu, tensors))
        if there and name in ("numpy", "__array__"):
            self.refuse("can't convert cuda:0 device type tensor to numpy")
        if there and name not in ANY_DEVICES and any(one.ndim and not on_gpu(one) for one in tensors):
            self.refuse(f"{name} found at least two devices, cuda:0 and cpu")
        if there and (name in READS | SHAPED_BY_VALUES or (name == "where" and len(args) == 1)):
            self.wait(name)
        if (
            there
            and torch.are_deterministic_algorithms_enabled()
            and _has_no_deterministic_gradient(name, args, kwargs)
        ):
            raise RuntimeError(f"{name}_backward_cuda does not have a deterministic implementation")
        if kind := _kind(kwargs.get("device")):
            there = kind == "cuda"
            kwargs["device"] = "cpu" if there else kwargs["device"]
        if there and name in ("tensor", "as_tensor", "new_tensor") and not _tensors(args[-1]):
            self.wait("upload")
        if there and kwargs.get("generator") is not None:
            self.refuse("expected a 'cuda' device type for generator but found 'cpu'")
        return there


def _has_no_deterministic_gradient(name, args, kwargs):
    """From the list in the documentation of `torch.use_deterministic_algorithms`."""
    if not (torch.is_grad_enabled() and any(one.requires_grad for one in _tensors(args))):
        return False
    if name.startswith("adaptive_avg_pool"):
        return set(_flat(args[1])) != {1}  # one value is taken as a mean
    return name == "grid_sample" or name.startswith("adaptive_max_pool") or kwargs.get("mode") in ("bicubic", "reflect")


class _Autocast(torch.autocast):
    def __init__(self, device_type, *arguments, **options):
        super().__init__("cpu", *arguments, **options)


@contextmanager
def pretend_gpu():
    """In here, `devices.device()` is CUDA."""
    answers = {"synchronize": None, "empty_cache": None, "reset_peak_memory_stats": None, "max_memory_allocated": 0}
    answers |= {"get_device_name": "pretend GPU", "is_bf16_supported": True}
    with ExitStack() as stack:
        stack.callback(devices.device.cache_clear)
        stack.enter_context(mock.patch.dict(os.environ, FAIRTRIAL_DEVICE="cuda"))
        devices.device.cache_clear()
        usable = mock.patch.multiple(gpus, available=lambda: True, start=lambda index: None)
        with usable, mock.patch("torch.cuda.device_count", lambda: 1):
            devices.device()
        # The mode reaches only this thread, and batches are pinned on another.
        stack.enter_context(mock.patch.object(Tensor, "pin_memory", lambda one: _tagged(one.clone(), "pinned")))
        for name, answer in answers.items():
            stack.enter_context(mock.patch(f"torch.cuda.{name}", mock.Mock(return_value=answer)))
        stack.enter_context(mock.patch("torch.autocast", _Autocast))
        gpu = stack.enter_context(PretendGpu())
        yield gpu
    if gpu.faults:
        raise PlacementError(gpu.faults[0])

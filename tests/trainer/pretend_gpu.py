"""A device that is not the CPU. Its tensors keep real values on the CPU, and refuse what a GPU's would.

So a stray CPU tensor fails as on a GPU, and whole stages still run. It says nothing of CUDA, bf16, memory or speed.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only

from txst.trainer.hardware import Hardware

NAME, CPU, aten = "pretend", torch.device("cpu"), torch.ops.aten
CROSSING = (aten.copy_, aten._to_copy)
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)  # which take indices on the CPU


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset(), "dtype": values.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, device=torch.device(NAME, 0), **layout)
        tensor.values_on_cpu = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        raise RuntimeError("This tensor has outlived its GPU.")

    def __repr__(self):
        return f"OnGpu({tuple(self.shape)})"

    def tolist(self):
        return self.cpu().tolist()


class Dispatch(TorchDispatchMode):
    """`waits` counts the times that the CPU had to wait for a value."""

    waits = operations = pinned = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs, operator = kwargs or {}, function.overloadpacket
        if operator is aten.to:  # which arrives whole only in inference mode
            with self:
                return function.decompose(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        reads_gpu, target = any(isinstance(tensor, OnGpu) for tensor in tensors), kwargs.get("device")
        writes_gpu = torch.device(target).type == NAME if target else reads_gpu
        if not (reads_gpu or writes_gpu):
            return function(*args, **kwargs)
        checked = tensors[:1] * isinstance(args[0], torch.Tensor) if operator in INDEXING else tensors
        if reads_gpu and operator not in CROSSING and any(not isinstance(t, OnGpu) and t.dim() for t in checked):
            raise RuntimeError(f"Expected all tensors to be on the same device, in {function}")
        if operator is aten.copy_:
            writes_gpu = isinstance(args[0], OnGpu)
        self.operations += 1
        self.waits += not writes_gpu or operator in (aten._local_scalar_dense, aten.nonzero, aten.equal)
        plain_args, plain_kwargs = tree_map_only(OnGpu, lambda tensor: tensor.values_on_cpu, (args, kwargs))
        result = function(*plain_args, **plain_kwargs | ({"device": CPU} if target else {}))
        if not writes_gpu:
            return result
        return return_and_correct_aliasing(function, args, kwargs, tree_map_only(torch.Tensor, OnGpu, result))


@contextmanager
def pretend_gpu():
    """It changes torch for good, so use it in a process of its own."""
    torch.utils.backend_registration._setup_privateuseone_for_python_backend(NAME)
    torch._C._set_only_lift_cpu_tensors(True)  # so that `torch.tensor` moves its data through the dispatcher
    getattr(torch, NAME).get_amp_supported_dtype = lambda: [torch.bfloat16]

    def choose(runtime, steps=0):
        return Hardware(CPU if runtime.device == "cpu" else torch.device(NAME, 0), bf16=False, compile=False)

    def pin(tensor, *_):
        dispatch.pinned += 1
        return tensor

    def export(*arguments, export=torch.onnx.export, **options):
        with _disable_current_modes():  # the tracer cannot run under a mode, and is given only CPU tensors
            return export(*arguments, **options)

    dispatch = Dispatch()
    with (
        patch.object(Hardware, "choose", choose),
        patch.object(torch.onnx, "export", export),
        patch.object(torch.Tensor, "pin_memory", pin),
        patch.object(torch.accelerator, "current_device_index", lambda: 0),
        patch.object(torch.accelerator, "set_device_index", lambda index: None),
        patch.object(torch.__future__, "_swap_module_params_on_conversion", True),
        torch.autograd.set_multithreading_enabled(False),
        dispatch,
    ):
        yield dispatch

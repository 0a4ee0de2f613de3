"""Full float32 arithmetic and repeatable kernels, whatever the caller has switched on."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

# torch's switches are shared by all threads: the first to enter sets, and the last restores.
_LOCK, _UNDO = threading.Lock(), ExitStack()
_users = 0


@contextmanager
def exact_arithmetic(*, tf32: bool = False) -> Iterator[None]:
    """Autocast off, TF32 off unless asked for, deterministic kernels; all restored afterwards.

    Where blocks nest, the outermost decides on TF32.
    """
    global _users
    try:
        with _LOCK:
            _users += 1
            if _users == 1:
                _set_precision(_UNDO, tf32)
                _set_determinism(_UNDO)
        with ExitStack() as stack:
            for device in ("cpu", "cuda", "mps", "xpu"):
                if torch.is_autocast_enabled(device):
                    stack.enter_context(torch.autocast(device, enabled=False))
            yield
    finally:
        with _LOCK:
            _users -= 1
            if not _users:
                _UNDO.close()


@contextmanager
def one_thread() -> Iterator[None]:
    """For torch's small steps beside another runtime, whose cores its idle threads would hold."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _assign(undo: ExitStack, owner: Any, name: str, value: object) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def _set_precision(undo: ExitStack, tf32: bool) -> None:
    backends: Any = torch.backends
    # torch 2.9 added a switch per operator. The older switches overwrite these, so they are
    # noted first and restored last.
    operators = {}
    if hasattr(backends, "fp32_precision"):
        on_gpu = (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn)
        on_cpu = (backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn)
        operators = {one: "tf32" if tf32 and one in on_gpu else "ieee" for one in on_gpu + on_cpu}
    for operator in operators:
        undo.callback(setattr, operator, "fp32_precision", operator.fp32_precision)

    # Reading an older switch raises once the caller has used the newer ones.
    with suppress(RuntimeError):
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("high" if tf32 else "highest")
    with suppress(RuntimeError):
        _assign(undo, backends.cudnn, "allow_tf32", tf32)
    for operator, precision in operators.items():
        operator.fp32_precision = precision


def _set_determinism(undo: ExitStack) -> None:
    _assign(undo, torch.backends.cudnn, "benchmark", False)
    _assign(undo, torch.backends.cudnn, "deterministic", True)
    if not torch.cuda.is_available():
        # CPU kernels are repeatable already, and the general switch takes a second to import.
        return
    if "CUBLAS_WORKSPACE_CONFIG" not in os.environ:
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
        undo.callback(os.environ.pop, "CUBLAS_WORKSPACE_CONFIG", None)
    undo.callback(
        torch.use_deterministic_algorithms,
        torch.are_deterministic_algorithms_enabled(),
        warn_only=torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    # Some common layers, such as adaptive pooling, have no deterministic backward on a GPU.
    torch.use_deterministic_algorithms(True, warn_only=True)
    _assign(undo, torch.utils.deterministic, "fill_uninitialized_memory", False)

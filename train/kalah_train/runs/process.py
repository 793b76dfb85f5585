"""What a run borrows from its process: a device, threads, global generators and signals."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from kalah_agents.jobs.process import on_ctrl_c

_may_take_a_gpu = ContextVar("may take a GPU", default=True)


@contextmanager
def gpu_allowed(allowed: bool) -> Iterator[None]:
    """Unless `allowed`, the device "auto" means the CPU inside the block."""
    token = _may_take_a_gpu.set(allowed)
    try:
        yield
    finally:
        _may_take_a_gpu.reset(token)


def torch_device(name: str, preferred: str) -> torch.device:
    if name == "auto":
        wants_gpu = preferred == "cuda" and _may_take_a_gpu.get()
        name = "cuda" if wants_gpu and torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (found := torch.cuda.device_count()):
        gpus = f"only {found} CUDA GPUs, counted from 0" if found else "no CUDA GPU"
        raise ValueError(f"device is {name}, but torch finds {gpus}; use cpu or auto")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise ValueError("device is mps, but torch finds no Apple GPU; use cpu or auto")
    return device


def global_seed(*entropy: int) -> int:
    """What a run seeds the global generators with."""
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Torch gets the cores. NumPy's idle threads would only spin against it."""
    before = torch.get_num_threads()
    with threadpool_limits(1, "blas"):
        torch.set_num_threads(count)
        try:
            yield
        finally:
            torch.set_num_threads(before)


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM lets the iteration finish, so that the run can be saved whole."""
    requested = threading.Event()

    def respond() -> None:
        if requested.is_set():
            raise KeyboardInterrupt
        requested.set()
        print("\nStopping after this iteration; Ctrl-C again stops at once.", file=sys.stderr)

    with on_ctrl_c(respond):
        yield requested

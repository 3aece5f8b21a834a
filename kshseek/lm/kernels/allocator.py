"""An allocator setting for processes that train on a CPU. Only entry points apply it, never a library call."""

import ctypes
import os
import platform

# By name: the parameter number of glibc's `mallopt`, and the value in bytes.
MALLOC_THRESHOLDS = {"TRIM": (-1, 2**31 - 1), "MMAP": (-3, 2**29)}


def retain_freed_memory() -> None:
    """Make this process and its future subprocesses reuse freed memory. This has no effect without glibc.

    By default glibc returns each large tensor to the operating system, so every training step causes page faults
    for all its activations. After this call the resident memory of the process stays near its peak.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    for name, (parameter, threshold) in MALLOC_THRESHOLDS.items():
        libc.mallopt(parameter, threshold)
        os.environ[f"MALLOC_{name}_THRESHOLD_"] = str(threshold)

"""Labels its own timeline, and reads its own charge. It also runs when it is not wrapped."""

import ctypes

import torch

process = ctypes.CDLL(None)
is_wrapped = hasattr(process, "vramcap_mark")


def mark(label: str) -> None:
    if is_wrapped:
        process.vramcap_mark(label.encode())


def usage(device: int = 0) -> str:
    charged, peak = ctypes.c_uint64(), ctypes.c_uint64()
    if not is_wrapped or process.vramcap_usage(
        device, ctypes.byref(charged), ctypes.byref(peak), None
    ):
        return "unknown"
    return f"{charged.value >> 20} MiB, at most {peak.value >> 20} MiB"


for epoch, rows in enumerate([100, 300, 200]):
    mark(f"epoch {epoch}")
    torch.zeros(rows, 512, 512, device="cuda")
    print(f"epoch {epoch}: {usage()}")

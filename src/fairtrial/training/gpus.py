"""Whether torch can use this machine's GPU, and if not, why."""

import os
import re
import sys
import warnings
from pathlib import Path

import torch

from fairtrial.config.errors import UserError
from fairtrial.training.checks import OR_THE_CPU

DRIVER = Path("/proc/driver/nvidia/version")


def available() -> bool:
    """False where there is no GPU. One that torch cannot start is an error: a GPU's work takes weeks on a CPU."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        if torch.cuda.is_available():
            return True
    # Of an old driver, torch only warns. It counts cards without starting CUDA.
    if caught or torch.cuda.device_count():
        cause = str(caught[0].message) if caught else "CUDA does not start."
        raise UserError(
            f"torch {torch.__version__}, built for CUDA {torch.version.cuda}, cannot use the GPU. {cause}\n"
            f"Update the driver, or install a torch for the CUDA version that `nvidia-smi` shows. {OR_THE_CPU}"
        )
    if DRIVER.exists() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
        cause = "torch is given no GPU" if torch.version.cuda else f"torch {torch.__version__} is built without CUDA"
        print(f"warning: there is an NVIDIA driver, but {cause}, so this runs on the CPU.", file=sys.stderr)
    return False


def start(index: int) -> None:
    """Make this the GPU that streams, pinned memory and `cuda` mean, and see that it can compute."""
    torch.cuda.set_device(index)
    name, (major, minor) = torch.cuda.get_device_name(index), torch.cuda.get_device_capability(index)
    built_for = [int(number) for number in re.findall(r"(?:sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    if built_for and 10 * major + minor < min(built_for):
        raise UserError(
            f"the {name} has compute capability {major}.{minor}, and torch {torch.__version__} needs "
            f"{min(built_for) / 10:.1f}. Install a torch for an older CUDA, such as 12.6. {OR_THE_CPU}"
        )
    try:
        torch.ones(1, device=f"cuda:{index}").sum().item()
    except RuntimeError as error:
        raise UserError(f"the {name} cannot compute: {str(error).splitlines()[0]}\n{OR_THE_CPU}") from None

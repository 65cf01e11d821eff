"""Keeps a device busy as a detector would, with ResNet-50 of random weights, and stops after a given time.

python -m bench.service.resnet cpu|cuda SECONDS
"""

import sys
import time

import torch
import torchvision

_BATCH = {"cuda": 32, "cpu": 1}


def infer(device: str, seconds: float) -> None:
    torch.set_num_threads(1)
    model = torchvision.models.resnet50().eval().to(device)
    images = torch.rand(_BATCH[device], 3, 224, 224, device=device)
    with torch.inference_mode():
        model(images).cpu()  # Loads the kernels.
        print("running", flush=True)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            model(images).cpu()


if __name__ == "__main__":
    infer(sys.argv[1], float(sys.argv[2]))

"""Captures a small detector and its `detect_padded` in one CUDA graph, and replays it on new frames.

    python examples/cuda_graph.py

It needs torch, winnow-ops and a GPU. The network has random weights and a head shaped like YOLOv8's.
"""

import sys
from typing import Any

import torch

import winnow_ops

BATCH, SIDE, STRIDE, CLASSES = 2, 640, 8, 80
OPTIONS: winnow_ops.DetectKeywords = {"network_wh": (SIDE, SIDE), "score_threshold": 0.5, "max_output": 300}


def make_network(device: str) -> Any:
    """From frames [B, 3, SIDE, SIDE] to a head [B, 4 + CLASSES, anchors]: centre, size, and a score for each class."""
    layers = torch.nn.Sequential(
        torch.nn.Conv2d(3, 16, 4, stride=4), torch.nn.SiLU(), torch.nn.Conv2d(16, 4 + CLASSES, 2, stride=2)
    ).to(device)
    cells = (torch.arange(SIDE // STRIDE, device=device) + 0.5) * STRIDE
    centres = torch.stack(torch.meshgrid(cells, cells, indexing="xy")).flatten(1)

    def network(frames: Any) -> Any:
        shifts, sizes, logits = layers(frames).flatten(2).split([2, 2, CLASSES], dim=1)
        return torch.cat([centres + shifts * STRIDE, sizes.exp() * 100, (logits * 8 - 6).sigmoid()], dim=1)

    return network


def main() -> None:
    if not torch.cuda.is_available() or "device" not in winnow_ops.build_info():
        sys.exit("This example needs a GPU that both torch and winnow-ops can use, and found none.")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    network = make_network("cuda")

    # A graph always reads the same memory, so new frames and their sizes are copied into these.
    frames = torch.zeros(BATCH, 3, SIDE, SIDE, device="cuda")
    image_wh = torch.full((BATCH, 2), SIDE, device="cuda")

    def step() -> tuple[Any, winnow_ops.PaddedDetections]:
        head = network(frames)
        return head, winnow_ops.detect_padded(head, "yolov8", image_wh=image_wh, **OPTIONS)

    # torch asks for a warm-up on a side stream before a capture.
    side_stream = torch.cuda.Stream()
    side_stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side_stream):
        step()
    torch.cuda.current_stream().wait_stream(side_stream)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        head, found = step()

    for size in (1280, 720), (1920, 1080), (480, 640):
        frames.normal_()
        image_wh.copy_(torch.tensor(size))
        graph.replay()  # Overwrites `head` and `found`.
        found.check()  # Waits, and raises if an image was refused or past its capacity.

        counts = found.counts.tolist()
        for image, expected in enumerate(winnow_ops.detect(head, "yolov8", image_wh=size, **OPTIONS)):
            for field in "indices", "boxes", "scores", "classes":
                if not torch.equal(getattr(found, field)[image, : counts[image]], getattr(expected, field)):
                    sys.exit(f"image {image}: the graph's {field} differ from those of detect")
        print(f"{size[0]} x {size[1]}: {counts} detections, the same as those of detect")


if __name__ == "__main__":
    main()

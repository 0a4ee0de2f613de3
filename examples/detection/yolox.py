"""A `decode` for YOLOX's raw ONNX output, exported for a square input without its own decoding.

In a case file, for YOLOX-nano:

    decode: yolox.py:decode
    input: {size: 416, pad: 114, order: bgr, scale: 255}
"""

import math

import torch
from torchvision.ops import batched_nms

STRIDES = (8, 16, 32)
LEAST_CONFIDENCE, OVERLAP, MOST_BOXES = 0.01, 0.65, 100
# The network numbers its 80 classes in a row, and COCO's ids have gaps.
UNUSED_IDS = {12, 26, 29, 30, 45, 66, 68, 69, 71, 83}
COCO_IDS = torch.tensor([number for number in range(1, 91) if number not in UNUSED_IDS])


def decode(cells):
    """Each row is a cell: offsets in cells, log sides in strides, objectness, 80 probabilities."""
    places, strides = grid(len(cells)).split([2, 1], dim=1)
    centres, sides = (cells[:, :2] + places) * strides, cells[:, 2:4].exp() * strides
    boxes = torch.cat([centres - sides / 2, centres + sides / 2], dim=1)
    scores, classes = (cells[:, 4:5] * cells[:, 5:]).max(dim=1)
    rows = (scores > LEAST_CONFIDENCE).nonzero()[:, 0]
    rows = rows[batched_nms(boxes[rows], scores[rows], classes[rows], OVERLAP)[:MOST_BOXES]]
    return {"boxes": boxes[rows], "labels": COCO_IDS[classes[rows]], "scores": scores[rows]}


def grid(count):
    """The column, row and stride of each cell: stride by stride, and row by row within each."""
    side = round(math.sqrt(count / sum(stride**-2 for stride in STRIDES)))
    levels = []
    for stride in STRIDES:
        steps = torch.arange(side // stride)
        rows, columns = torch.cartesian_prod(steps, steps).T
        levels.append(torch.stack([columns, rows, torch.full_like(rows, stride)], dim=1))
    return torch.cat(levels)

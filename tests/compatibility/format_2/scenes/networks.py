"""Networks that tell classes by colour: red, green and blue are known, and grey is not."""

import torch
from torch import nn

CELL = 16


class Segmenter(nn.Module):
    def __init__(self, gain=8.0, form="plain"):
        super().__init__()
        self.form, self.pool, self.head = form, nn.AvgPool2d(2), nn.Conv2d(3, 3, 1)
        with torch.no_grad():
            self.head.weight.copy_(gain * (torch.eye(3) - 0.3)[:, :, None, None])
            self.head.bias.zero_()

    def forward(self, images):
        logits = self.head(self.pool(images))
        return {
            "plain": logits,
            "torchvision": {"out": logits, "aux": -logits},
            "last": logits.permute(0, 2, 3, 1),
            "softmax": logits.softmax(1),
            "sigmoid": logits.sigmoid(),
            "labels": logits.argmax(1),
        }[self.form]


class Detector(nn.Module):
    """Gives each cell of a grid its logits."""

    def __init__(self, gain=8.0):
        super().__init__()
        self.weight = nn.Parameter(gain * (torch.eye(3) - 0.3))

    def forward(self, images):
        return nn.functional.avg_pool2d(images, CELL).permute(0, 2, 3, 1) @ self.weight


def decode(cells):
    rows, columns = (cells.amax(2) > 0.2).nonzero().T
    logits, corner = cells[rows, columns], torch.stack([columns, rows], 1) * CELL
    scores, labels = logits.softmax(1).max(1)
    boxes = torch.cat([corner, corner + CELL], 1)
    return {"boxes": boxes, "labels": labels, "scores": scores, "logits": logits}

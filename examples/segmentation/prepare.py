"""Draws road scenes with their masks, and trains the segmenter. It all goes into generated/."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from segmenter import build

GENERATED = Path(__file__).parent / "generated"
HEIGHT, WIDTH = 48, 64
SKY, VERGE, ROAD, CAR, CARGO, VOID = 0, 1, 2, 3, 4, 255
COLOURS = {SKY: (130, 180, 235), VERGE: (70, 135, 60), ROAD: (95, 95, 100), CAR: (190, 40, 40)}
CARGO_COLOURS = [(250, 220, 20), (220, 40, 220), (20, 30, 230)]


def scene(random, *, cargo):
    canvas = Image.new("L", (WIDTH, HEIGHT), SKY)
    pen, horizon, middle = ImageDraw.Draw(canvas), random.integers(12, 20), random.integers(24, 40)
    pen.rectangle([0, horizon, WIDTH, HEIGHT], VERGE)
    for left, top in random.integers([-4, 0], [WIDTH, 10], (5, 2)).tolist():  # Trees.
        pen.ellipse([left, top, left + 10, horizon + 4], VERGE)
    pen.polygon([middle - 6, horizon, middle + 6, horizon, WIDTH + 8, HEIGHT, -8, HEIGHT], ROAD)
    left, top = random.integers(18, 34), horizon + random.integers(0, 6)
    pen.rounded_rectangle([left, top, left + 13, top + 8], 2, CAR)
    if cargo:
        left, top, side = random.integers(10, 44), random.integers(28, 34), random.integers(7, 11)
        pen.rectangle([left, top, left + side, top + side], CARGO)
    pen.rectangle([0, HEIGHT - 3, WIDTH, HEIGHT], VOID)  # The vehicle's own bonnet.
    mask, palette = np.array(canvas), np.full((256, 3), 30.0)
    for label, colour in (COLOURS | {CARGO: random.choice(CARGO_COLOURS)}).items():
        palette[label] = colour + random.normal(0, 6, 3)
    light = random.uniform(0.7, 1.1, (4, 4)).repeat(HEIGHT // 4, 0).repeat(WIDTH // 4, 1)
    image = palette[mask] * light[:, :, None] + random.normal(0, 5, (HEIGHT, WIDTH, 3))
    return image.clip(0, 255).astype(np.uint8), mask


def write(name, count, seed):
    random = np.random.default_rng(seed)
    images, masks = zip(*(scene(random, cargo=name == "cargo") for _ in range(count)), strict=True)
    for kind, pictures in {"images": images, "masks": masks}.items():
        (folder := GENERATED / name / kind).mkdir(parents=True, exist_ok=True)
        for at, picture in enumerate(pictures):
            Image.fromarray(picture).save(folder / f"{at:03}.png")
    return np.stack(images), np.stack(masks)


def train(images, masks):
    torch.manual_seed(0)
    inputs = (torch.from_numpy(images).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25
    labels, network = torch.from_numpy(masks[:, ::2, ::2]).long(), build()
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for epoch in range(1, 21):
        for rows in torch.randperm(len(inputs)).split(8):
            logits = network(inputs[rows])
            loss = torch.nn.functional.cross_entropy(logits, labels[rows], ignore_index=VOID)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        if epoch % 10 == 0:
            torch.save(network.state_dict(), GENERATED / f"epoch_{epoch}.pt")


if __name__ == "__main__":
    train(*write("train", 40, seed=0))
    write("ordinary", 160, seed=1)
    write("cargo", 60, seed=2)
    print(f"Wrote the scenes and two checkpoints to {GENERATED}")

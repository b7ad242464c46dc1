"""Training without backpropagation, on any device: each step tries the loss along one direction.

The direction is as large as the model, and is never stored. Its seed makes it again.
"""

import sys

import torch

import gpugauss.torch as gt

PROBE, RATE = 1e-3, 0.02


def train(steps: int, device: str, remakes_the_direction: bool = True) -> float:
    """Fit a linear model to exact data, and return the loss as a share of the first."""
    torch.manual_seed(0)
    model = torch.nn.Linear(16, 1, device=device)
    gt.trunc_normal_(model.weight, std=0.02)
    gt.normal_(model.bias, std=0.02)
    x = gt.randn(256, 16, device=device)
    y = x @ gt.randn(16, 1, device=device) + 0.5

    @torch.no_grad()
    def loss() -> float:
        return float((model(x) - y).square().mean())

    def move(alpha: float, seed: int) -> None:
        gt.add_noise_(model.parameters(), alpha, torch.Generator().manual_seed(seed))

    first = loss()
    for step in range(steps):
        move(PROBE, step)
        ahead = loss()
        move(-2 * PROBE, step)
        slope = (ahead - loss()) / (2 * PROBE)
        move(PROBE - RATE * slope, step if remakes_the_direction else steps + step)
    return float(loss() / first)


if __name__ == "__main__":
    where = "cuda" if torch.cuda.is_available() else "cpu"
    share = train(int(sys.argv[1]) if sys.argv[1:] else 500, where)
    print(f"On {where}, the loss fell to {share:.1e} of the first.")

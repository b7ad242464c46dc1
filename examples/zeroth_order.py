"""Train without backpropagation, on any device, by probing the loss along random directions.

Each step's direction is as large as the model, and is never stored: it is regenerated from its
seed. The trial weights are a second copy, since adding noise and subtracting it again does not
restore them exactly.
"""

import copy
import sys

import torch

import gpugauss.torch as gt

PROBE, RATE = 1e-3, 0.02


def direction(seed: int) -> torch.Generator:
    return torch.Generator().manual_seed(seed)


def train(steps: int, device: str, remakes_the_direction: bool = True) -> float:
    """Fit a linear model to exact data, and return the final loss divided by the initial loss."""
    torch.manual_seed(0)
    model = torch.nn.Linear(16, 1, device=device)
    gt.trunc_normal_(model.weight, std=0.02)
    gt.normal_(model.bias, std=0.02)
    x = gt.randn(256, 16, device=device)
    y = x @ gt.randn(16, 1, device=device) + 0.5

    def loss(candidate: torch.nn.Module) -> float:
        with torch.no_grad():
            return float((candidate(x) - y).square().mean())

    def loss_along(seed: int, alpha: float) -> float:
        gt.add_noise(model.parameters(), alpha, direction(seed), out=trial.parameters())
        return loss(trial)

    trial, first = copy.deepcopy(model), loss(model)
    for step in range(steps):
        slope = (loss_along(step, PROBE) - loss_along(step, -PROBE)) / (2 * PROBE)
        seed = step if remakes_the_direction else steps + step
        gt.add_noise_(model.parameters(), -RATE * slope, direction(seed))
    return loss(model) / first


if __name__ == "__main__":
    where = "cuda" if torch.cuda.is_available() else "cpu"
    share = train(int(sys.argv[1]) if sys.argv[1:] else 500, where)
    print(f"On {where}, the loss fell to {share:.1e} of the first.")

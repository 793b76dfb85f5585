"""Train a network on exactly labelled positions, and grade it against perfect play.

    python examples/supervised.py [FOLDER]

FOLDER is a data set made by `kalah dataset`. Without one, it makes its own of Kalah(4,3).
"""

import sys

import torch
from torch import nn

from kalah_agents import Dataset, Encoder, evaluate, make_dataset
from kalah_env import Rules


def train(data: Dataset, epochs: int = 20) -> nn.Module:
    """A policy, from observations to a logit for each pit, that favours the best moves."""
    torch.manual_seed(0)
    observations = torch.from_numpy(data.observations)
    margins = torch.from_numpy(data.margins)  # -1000 where a move is illegal.
    encoder = Encoder(data.rules)
    policy = nn.Sequential(
        encoder,
        nn.Linear(encoder.features, 256),
        nn.ReLU(),
        nn.Linear(256, 256),
        nn.ReLU(),
        nn.Linear(256, data.rules.pits),
    )
    optimizer = torch.optim.AdamW(policy.parameters(), 3e-3, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)
    for epoch in range(1, epochs + 1):
        for batch in torch.randperm(len(data)).split(256):
            logits = policy(observations[batch].float()).masked_fill(margins[batch] == -1000, -1e9)
            loss = nn.functional.cross_entropy(logits, margins[batch].float().softmax(dim=1))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        schedule.step()
        print(f"epoch {epoch}: loss {loss.item():.3f}", file=sys.stderr)
    return policy


if __name__ == "__main__":
    if len(sys.argv) > 1:
        data = Dataset.load(sys.argv[1])
    else:
        data = make_dataset(30_000, seed=0, rules=Rules(4, 3), per_game=10)
    print(evaluate(train(data), rules=data.rules))

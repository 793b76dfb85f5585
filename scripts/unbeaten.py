"""Mend `pretrained` until, with no search, it is proved to reach a goal as South.

python scripts/unbeaten.py FILE.safetensors [--goal draw|win]

The only teacher is the network's own tree search, and no suite position is learnt from.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn

from kalah_agents import Suite, certify, encode, make_agent
from kalah_agents.models.network import Network
from kalah_agents.players.networks import NetworkAgent
from kalah_agents.worst_case.strategy import LEAST_MARGIN
from kalah_agents.worst_case.walk import keys_of, only, walk
from kalah_env import Board, GameRecord, Positions
from kalah_env.positions import positions_of
from kalah_train.pieces.layers import export_network, hidden_layers

SIMULATIONS = 3000
CLEAR_LEAD = 0.05  # Of a wanted move's logit, so that no machine's rounding changes the move.
BATCH = 512


def mended_moves(network: Network, least_margin: int) -> tuple[Positions, np.ndarray]:
    """Every position of a strategy that reaches the goal, and its move there.

    It is the network's own, but for one searched move in each game that refuted it.
    """
    student, teacher = NetworkAgent(network), make_agent(f"pretrained:sims={SIMULATIONS}")
    moves: dict[bytes, int] = {}

    def policy(positions: Positions) -> np.ndarray:
        keys = keys_of(positions)
        if new := [index for index, key in enumerate(keys) if key not in moves]:
            answers = student._answer(positions[np.array(new)]).tolist()
            moves.update(zip((keys[index] for index in new), answers, strict=True))
        return np.array([moves[key] for key in keys])

    def allowed(positions: Positions) -> np.ndarray:
        return only(policy(positions), positions)

    while not (found := walk(allowed, 0, Board(), least_margin, 3_000_000, int)).holds:
        boards = GameRecord(found.line).boards[:-1]
        line = Positions(board for board in boards if board.player == 0)
        searched = teacher.search(line)
        margins = searched.action_values + line.margin(0)[:, None]
        chances = np.tanh((margins - least_margin + 1) / 2)
        lost = chances.max(axis=1) - chances[np.arange(len(line)), policy(line)]
        lost[Suite.load().contains(line)] = 0
        if not found.line or lost.max() <= 0:
            raise SystemExit("the search finds no better move, or the proof outgrew its budget")
        worst = int(lost.argmax())
        moves[keys_of(line)[worst]] = int(margins[worst].argmax())
        print(f"Refuted after {found.positions:,} positions; mending {line[worst]}", flush=True)
    games = np.concatenate([positions.packed for positions, _ in found.answers], axis=1)
    return positions_of(network.rules, games), np.concatenate([a for _, a in found.answers])


def as_module(network: Network) -> nn.Module:
    (inputs, width), blocks = network.layers[0][0].shape, (len(network.layers) - 2) // 3
    hidden = hidden_layers(network.architecture, inputs, width, blocks)
    module = nn.Sequential(*hidden, nn.Linear(*network.layers[-1][0].shape))
    linear = (layer for layer in module.modules() if isinstance(layer, nn.Linear))
    for layer, (weight, bias) in zip(linear, network.layers, strict=True):
        layer.load_state_dict({"weight": torch.tensor(weight.T), "bias": torch.tensor(bias)})
    return module


def taught(network: Network, positions: Positions, actions: np.ndarray) -> Network:
    """`network` after learning to play `actions`, held close to its earlier outputs."""
    allowed = ~Suite.load().contains(positions)
    positions, wanted = positions[allowed], torch.tensor(actions[allowed])[:, None]
    features = torch.from_numpy(encode(positions, network.encoding))
    rivals = torch.from_numpy(positions.action_mask).scatter(1, wanted, False)
    earlier, module = torch.from_numpy(network(positions)), as_module(network)
    optimizer = torch.optim.Adam(module.parameters(), 2e-5)

    def shortfall(outputs: torch.Tensor, rows: torch.Tensor | slice) -> torch.Tensor:
        logits = outputs[:, : network.rules.pits]
        rival = logits.masked_fill(~rivals[rows], -1e9).amax(1)
        return (2 * CLEAR_LEAD + rival - logits.gather(1, wanted[rows])[:, 0]).relu()

    misses = torch.zeros(len(positions))
    for _ in range(40):
        with torch.no_grad():
            short = shortfall(torch.cat(list(map(module, features.split(4096)))), slice(None))
        print(f"{int((short > CLEAR_LEAD).sum())} moves lack a clear lead", flush=True)
        if short.max() <= CLEAR_LEAD:
            break
        misses = misses * 0.8 + short.sqrt()
        for _ in range(150):
            hard = torch.multinomial(misses, BATCH, replacement=True)
            rows = torch.cat([hard, torch.randint(len(positions), (BATCH,))])
            outputs = module(features[rows])
            drift = nn.functional.mse_loss(outputs[BATCH:], earlier[rows[BATCH:]])
            optimizer.zero_grad()
            (shortfall(outputs, rows).mean() + 0.1 * drift).backward()
            optimizer.step()
    return export_network(network.rules, network.encoding, module)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--goal", choices=LEAST_MARGIN, default="win")
    given = parser.parse_args()
    if given.out.exists():
        parser.error(f"{given.out} already exists")
    torch.manual_seed(0)
    torch.set_num_threads(1)
    network = make_agent("pretrained").network
    while not (proof := certify(NetworkAgent(network), goal=given.goal)).holds:
        network = taught(network, *mended_moves(network, LEAST_MARGIN[given.goal]))
    network.save(given.out)
    print(proof)

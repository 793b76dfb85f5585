"""The `speed` command: timing the workloads and tabulating them."""

import importlib.util
import os
import platform
import statistics
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium

import kalah_env
from kalah_agents.reporting.tables import RESULT_VERSION, Table, Tabular
from kalah_cli.options import Json
from kalah_cli.speed import workloads as ours
from kalah_cli.speed.workloads import Workload
from kalah_env.checks import one_of, positive_number, whole_number
from kalah_env.progress import progress_bar

PARTS = ("envs", "learner", "search", "sizes", "solver", "torch", "jax", "accelerator")

Contest = tuple[Any, ...]
"""A name and a workload; then those of the peer that it is timed beside, if it has one."""


@dataclass(frozen=True, repr=False)
class Speeds(Tabular):
    """All measurements of one run, and the machine that made them."""

    machine: str
    measurements: list[dict[str, Any]]

    def to_dict(self) -> dict[str, Any]:
        """The measurements as plain values, for JSON."""
        return {"format_version": RESULT_VERSION, **vars(self)}

    def sections(self) -> list[Table | str]:
        """The table, and a line about the machine."""
        rows = [list(map(_cell, each.values())) for each in self.measurements]
        header = ("what", "a second", "beside", "a second", "ratio")
        return [Table("Medians, on one thread unless stated", header, rows), self.machine]


def _cell(value: float | str | None) -> str:
    return f"{value:,.{0 if value >= 100 else 2}f}" if isinstance(value, float) else value or "-"


def speed(
    *parts: str, repeats: int = 7, seconds: float = 0.3, device: str = "cpu", json: Json = False
) -> Speeds:
    """Measure how fast the environments and searches run here, beside OpenSpiel and Pgx.

    Args:
        parts: What to measure: any of envs, learner, search, sizes, solver, torch, jax and
            accelerator. The default is the first four. accelerator is all that can run on a GPU:
            torch, jax, the selfplay trainer and TreeSearch.
        repeats: How many samples to take. The table shows their median.
        seconds: How long each sample lasts.
        device: Where torch, jax and accelerator run: cpu, or a GPU such as cuda, cuda:1 or mps.
    """
    chosen = [one_of("part", part, PARTS) for part in parts or PARTS[:4]]
    whole_number("repeats", repeats, 1, 1000)
    seconds, device = positive_number("seconds", seconds), device.strip().lower()
    has_peer = importlib.util.find_spec("pyspiel") is not None
    contests = (contest for part in chosen for contest in _contests(part, has_peer, device))
    with progress_bar("Measuring", None, iterable=contests, unit=" measurements") as shown:
        measurements = [_measure(contest, repeats, seconds) for contest in shown]
    machine = f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    missing = "" if has_peer else ". To measure OpenSpiel too, install the extra 'openspiel'"
    return Speeds(machine + missing, measurements)


def _contests(part: str, has_peer: bool, device: str) -> Iterator[Contest]:
    def beside(name: str, workload: str, *args: bool) -> Contest:
        peers = has_peer and importlib.import_module("kalah_cli.speed.openspiel")
        return (name, getattr(peers, workload)(*args)) if peers else ()

    if part == "envs":
        for arrays, form in ((True, "arrays"), (False, "lists")):
            loop = beside(f"pyspiel loop, {form}", "state_loop", arrays)
            yield "BatchEnv steps, 4,096 games", _batch(4096), *loop
            aec = beside(f"rl_environment, {form}", "rl_environment_play", arrays)
            yield "kalah_v0.env() steps", ours.aec_play(), *aec
    elif part == "learner":
        peer = beside("rl_environment, arrays", "rl_environment_play", True, True)
        yield "Kalah-v0 learner steps", ours.gymnasium_learner(), *peer
        for name, envs in (
            ("make_vec", gymnasium.make_vec("Kalah-v0", 4096)),
            ("KalahVecEnv", kalah_env.KalahVecEnv(4096)),
            ("KalahVecEnv, shared infos,", kalah_env.KalahVecEnv(4096, infos="shared")),
        ):
            play = ours.random_steps(envs)
            yield f"{name} learner steps, 4,096 games", play, "BatchEnv steps", _batch(4096)
    elif part == "search":
        minimax = ours.moves(f"minimax:depth={ours.SEARCH_DEPTH}")
        peer = beside("alpha_beta_search", "alpha_beta_moves")
        yield f"minimax depth {ours.SEARCH_DEPTH} moves", minimax, *peer
        mcts = ours.moves(f"mcts:sims={ours.SIMULATIONS}", ours.SIMULATIONS)
        yield "mcts simulations", mcts, *beside("C++ MCTSBot", "mcts_simulations")
    elif part == "solver":
        solve = ours.solve_from_scratch
        yield "Kalah(6,4) solved", solve()
        yield "Kalah(6,4) solved, 2 threads", solve(threads=2), "1 thread", solve()
        yield "Kalah(6,4) with every move's value and a line", solve(whole=True)
    elif part == "sizes":
        for games in (1, 16, 256, 4096, 65_536, 1 << 20):
            name = f"BatchEnv steps, {games:,} games"
            yield name, _batch(games), "writing the outputs", ours.write_outputs(games)
            if games > 4096:
                yield f"{name}, 2 threads", _batch(games, 2), "1 thread", _batch(games)
    else:
        yield from _device_contests(part, device)


def _device_contests(part: str, device: str) -> Iterator[Contest]:
    on_cpu = device == "cpu"
    if part != "jax":
        games = 65_536 if on_cpu else 1 << 22
        for compiled, how in ((False, ""), (True, ", compiled")):
            name = f"TorchBatchEnv steps, {games:,} games, {device}{how}"
            yield name, ours.torch_play(games, device, compiled), "BatchEnv", _batch(games)
    if part == "accelerator":
        for name, build in (
            ("selfplay training steps", ours.selfplay_training),
            ("TreeSearch simulations", ours.tree_search),
        ):
            yield f"{name}, {device}", build(device), *(() if on_cpu else ("cpu", build("cpu")))
    if part != "torch":
        try:
            place = ours.jax_device(device)
        except ValueError as error:
            if part == "jax":
                raise
            warnings.warn(f"the Pgx environment is left out. {error}", stacklevel=2)
            return
        games = 4096 if on_cpu else 1 << 20
        kalah, peer = (ours.pgx_play(game, games, place) for game in ("kalah", "connect_four"))
        yield f"pgx.Kalah steps, {games:,} games, {device}", kalah, "connect_four", peer


def _batch(games: int, threads: int = 1) -> Workload:
    return ours.random_steps(kalah_env.BatchEnv(games, threads=threads))


def _measure(contest: Contest, repeats: int, seconds: float) -> dict[str, Any]:
    """The median rates. The two sides take turns, so that a slow spell of the machine hits both."""
    name, workload, peer_name, peer = (*contest, "-", None)[:4]
    sides: list[Any] = [workload, peer] if peer else [workload]
    for side in sides:
        side()  # Compiles.
    samples = [[_rate(side, seconds) for side in sides] for _ in range(repeats)]
    rate, other, *_ = *map(statistics.median, zip(*samples, strict=True)), None
    beside = {"peer": peer_name, "peer_per_second": other, "ratio": other and rate / other}
    return {"name": name, "per_second": rate, **beside}


def _rate(workload: Workload, seconds: float) -> float:
    done, started = 0, time.perf_counter()
    while True:
        done += workload()
        if (elapsed := time.perf_counter() - started) >= seconds:
            return done / elapsed

"""The `speed` command: timing the workloads and tabulating them."""

import importlib
import os
import platform
import statistics
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from kalah_agents.reporting.tables import RESULT_VERSION, Table, Tabular
from kalah_cli.options import Json
from kalah_cli.speed import accelerators
from kalah_cli.speed import workloads as ours
from kalah_cli.speed.workloads import Workload
from kalah_env.checks import one_of, positive_number, whole_number
from kalah_env.progress import progress_bar

PARTS = ("envs", "learner", "search", "sizes", "solver", "torch", "jax", "accelerator")


class Contest(NamedTuple):
    """A workload, and the peer that it is timed beside."""

    name: str
    workload: Workload
    peer_name: str = "-"
    peer: Workload | None = None


class Measurement(NamedTuple):
    """The median rates of a contest, and ours divided by the peer's."""

    name: str
    per_second: float
    peer: str
    peer_per_second: float | None
    ratio: float | None


@dataclass(frozen=True, repr=False)
class Benchmark(Tabular):
    """All measurements of one run, and the machine that made them."""

    measurements: tuple[Measurement, ...]
    machine: str

    def to_dict(self) -> dict[str, Any]:
        """The measurements as plain values, for JSON."""
        rows = [each._asdict() for each in self.measurements]
        return {"format_version": RESULT_VERSION, "machine": self.machine, "measurements": rows}

    def sections(self) -> list[Table | str]:
        """The table, and a line about the machine."""
        rows = [
            (name, _rounded(rate), peer, _rounded(other), f"{ratio:,.2f}")
            if other
            else (name, _rounded(rate), "-", "-", "-")
            for name, rate, peer, other, ratio in self.measurements
        ]
        header = ("what", "a second", "beside", "a second", "ratio")
        return [Table("Medians, on one thread unless stated", header, rows), self.machine]


def _rounded(rate: float) -> str:
    return f"{rate:,.{0 if rate >= 100 else 2}f}"


def speed(
    *parts: str, repeats: int = 7, seconds: float = 0.3, device: str = "cpu", json: Json = False
) -> Benchmark:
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
    try:
        peers = importlib.import_module("kalah_cli.speed.openspiel")
    except ImportError:
        peers = None
    measurements = []
    with progress_bar("Measuring", None, unit=" measurements") as bar:
        for part in chosen:
            for contest in _contests(part, peers, device):
                measurements.append(_measure(contest, repeats, seconds))
                bar.update()
    machine = f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    missing = "" if peers else ". To measure OpenSpiel too, install the extra 'openspiel'"
    return Benchmark(tuple(measurements), machine + missing)


def _contests(part: str, peers: Any, device: str) -> Iterator[Contest]:
    def beside(name: str, workload: str, *args: bool) -> tuple[Any, ...]:
        return (name, getattr(peers, workload)(*args)) if peers else ()

    if part == "envs":
        for arrays, form in ((True, "arrays"), (False, "lists")):
            loop = beside(f"pyspiel loop, {form}", "state_loop", arrays)
            yield Contest("BatchEnv steps, 4,096 games", ours.batch_play(4096), *loop)
            aec = beside(f"rl_environment, {form}", "rl_environment_play", arrays)
            yield Contest("kalah_v0.env() steps", ours.aec_play(), *aec)
    elif part == "learner":
        peer = beside("rl_environment, arrays", "rl_environment_play", True, True)
        yield Contest("Kalah-v0 learner steps", ours.gymnasium_learner(), *peer)
        for name, play in (
            ("make_vec", ours.vector_learner(4096)),
            ("KalahVecEnv", ours.sb3_learner(4096, "empty")),
            ("KalahVecEnv, shared infos,", ours.sb3_learner(4096, "shared")),
        ):
            batch = ours.batch_play(4096)
            yield Contest(f"{name} learner steps, 4,096 games", play, "BatchEnv steps", batch)
    elif part == "search":
        minimax = ours.moves(f"minimax:depth={ours.SEARCH_DEPTH}")
        name = f"minimax depth {ours.SEARCH_DEPTH} moves"
        yield Contest(name, minimax, *beside("alpha_beta_search", "alpha_beta_moves"))
        mcts = ours.moves(f"mcts:sims={ours.SIMULATIONS}", ours.SIMULATIONS)
        yield Contest("mcts simulations", mcts, *beside("C++ MCTSBot", "mcts_simulations"))
    elif part == "solver":
        solve = ours.solve_from_scratch
        yield Contest("Kalah(6,4) solved", solve())
        yield Contest("Kalah(6,4) solved, 2 threads", solve(threads=2), "1 thread", solve())
        yield Contest("Kalah(6,4) with every move's value and a line", solve(whole=True))
    elif part == "sizes":
        for games in (1, 16, 256, 4096, 65_536, 1 << 20):
            limit = "writing the outputs", ours.write_outputs(games)
            yield Contest(f"BatchEnv steps, {games:,} games", ours.batch_play(games), *limit)
        for games in (65_536, 1 << 20):
            two, one = (ours.batch_play(games, threads) for threads in (2, 1))
            yield Contest(f"BatchEnv steps, {games:,} games, 2 threads", two, "1 thread", one)
    else:
        yield from _device_contests(part, device)


def _device_contests(part: str, device: str) -> Iterator[Contest]:
    on_cpu = device == "cpu"
    if part != "jax":
        games = 65_536 if on_cpu else 1 << 22
        for compiled, how in ((False, ""), (True, ", compiled")):
            name = f"TorchBatchEnv steps, {games:,} games, {device}{how}"
            play = accelerators.torch_play(games, device, compiled)
            yield Contest(name, play, "BatchEnv", ours.batch_play(games))
    if part == "accelerator":
        for name, build in (
            ("selfplay training steps", accelerators.selfplay_training),
            ("TreeSearch simulations", accelerators.tree_search),
        ):
            beside: tuple[Any, ...] = () if on_cpu else ("cpu", build("cpu"))
            yield Contest(f"{name}, {device}", build(device), *beside)
    if part != "torch":
        try:
            place = accelerators.jax_device(device)
        except ValueError as error:
            if part == "jax":
                raise
            warnings.warn(f"the Pgx environment is left out. {error}", stacklevel=2)
            return
        games = 4096 if on_cpu else 1 << 20
        kalah, peer = (accelerators.pgx_play(g, games, place) for g in ("kalah", "connect_four"))
        yield Contest(f"pgx.Kalah steps, {games:,} games, {device}", kalah, "connect_four", peer)


def _measure(contest: Contest, repeats: int, seconds: float) -> Measurement:
    """The two sides take turns, so that a slow spell of the machine hits both."""
    sides = [contest.workload] + ([contest.peer] if contest.peer else [])
    for side in sides:
        side()  # Compiles.
    samples = [[_rate(side, seconds) for side in sides] for _ in range(repeats)]
    rate, *peer = map(statistics.median, zip(*samples, strict=True))
    if not peer:
        return Measurement(contest.name, rate, contest.peer_name, None, None)
    return Measurement(contest.name, rate, contest.peer_name, peer[0], rate / peer[0])


def _rate(workload: Workload, seconds: float) -> float:
    done, started = 0, time.perf_counter()
    while True:
        done += workload()
        if (elapsed := time.perf_counter() - started) >= seconds:
            return done / elapsed

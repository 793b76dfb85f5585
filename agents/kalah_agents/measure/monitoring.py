"""Grading an agent while it trains, on positions and openings that no report uses."""

import functools
import json
import sys
import time
import warnings
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from kalah_agents.loading.spec import AgentLike, make_agent
from kalah_agents.matches import Ladder, pair_count, rules_of
from kalah_agents.measure.grades import examine
from kalah_agents.players.agent import Agent, AgentError
from kalah_agents.players.networks import ModelAgent, SamplingAgent
from kalah_agents.reporting.plots import METRICS_FILE, read_metrics
from kalah_agents.solver.endgame import table_seeds_within
from kalah_agents.solver.solver import Solver
from kalah_agents.suites.sampling import sample_boards
from kalah_agents.suites.suite import SolvedPositions, Suite, suite_and_rules, suite_for
from kalah_agents.worst_case.exact import OPENING_SOWINGS, WorstCase
from kalah_agents.worst_case.graph import GameGraph, is_small, size_of
from kalah_agents.worst_case.policy import Policy, UnknownProbabilitiesError
from kalah_env import Positions, Rules
from kalah_env.checks import MAX_SEED, optional_number, whole_number
from kalah_env.files import PathLike, write_atomically

Metrics = dict[str, float]

LADDER_GAMES = 400
_LADDER_SOWINGS = 5
_SEED = 20_000_003
# Without a suite, validation is limited to what solves in a few seconds.
_POSITIONS = 500
_TABLE_BYTES = 4 << 20
_SEEDS_BEYOND_TABLE = 12
_MOST_IN_PLAY = 40
_ALWAYS_MEASURED = 1_000_000  # Up to this `size_of`, exploitability costs less than the ladder.
_GRAPH_SECONDS_PER_SIZE = 3e-7
_SHARE_OF_TIME = 1 / 6


class Exploitabilities:
    """Exact exploitability at every so many gradings, or with None as often as time allows."""

    def __init__(self, rules: Rules, every: int | None) -> None:
        every = optional_number("exploitability_every", every, 0, MAX_SEED)
        if every and not is_small(rules):
            GameGraph(rules)  # It says what fits, before any training is lost.
        if every is None and size_of(rules) <= _ALWAYS_MEASURED:
            every = 1
        elif every is None and not is_small(rules):
            every = 0
        self._rules, self._every, self._gradings = rules, every, 0
        self._started, self._spent = time.process_time(), 0.0
        self._next_cost = _GRAPH_SECONDS_PER_SIZE * size_of(rules)

    def measure(self, agent: Agent) -> Metrics:
        """`exploitability` and, for a model with logits, `sampled_exploitability`; or nothing."""
        if not self._is_due(agent) or agent._remembers:
            return {}
        agent._reseed(0)
        started = time.process_time()
        try:
            graph = GameGraph(self._rules, progress=False)
            graph._perfect_play("outcome")
            listed = time.process_time()
            found = _exploitabilities(graph, agent)
        except UnknownProbabilitiesError:
            return {}
        except AgentError as error:
            warnings.warn(f"exploitability is no longer measured: {error}", stacklevel=2)
            self._every = 0
            return {}
        self._next_cost = time.process_time() - listed
        self._spent += time.process_time() - started
        return found

    def _is_due(self, agent: Agent) -> bool:
        self._gradings += 1
        if self._every is not None:
            return self._every > 0 and (self._gradings - 1) % self._every == 0
        # The clock must not decide when a user's code draws random numbers, or runs would differ.
        if not (agent._ours or agent.deterministic):
            return False
        allowed = _SHARE_OF_TIME * (time.process_time() - self._started)
        return self._spent + self._next_cost <= allowed


def _exploitabilities(graph: GameGraph, agent: Agent) -> Metrics:
    """Sampling leads wherever the best moves do, so one set of answers serves both figures."""
    asked = SamplingAgent(agent, 1.0) if isinstance(agent, ModelAgent) else agent
    worst = WorstCase(graph, Policy(asked), OPENING_SOWINGS, "outcome")
    value, _ = worst.gain(progress=False)
    if asked is agent:
        return {"exploitability": value}
    worst.make_greedy()
    return {"exploitability": worst.gain(progress=False)[0], "sampled_exploitability": value}


class Validation:
    """The same positions and games each time, so that a curve shows the agent alone."""

    def __init__(
        self,
        rules: Rules,
        suite: Suite | None = None,
        games: int = LADDER_GAMES,
        progress: bool = True,
    ) -> None:
        self.rules, self._ladder = rules, Ladder(games, _LADDER_SOWINGS, _SEED)
        if suite := suite_for(rules, suite):
            self._solved: SolvedPositions | None = suite.validation
        else:
            if progress:
                print(f"Solving validation positions of {rules} ...", file=sys.stderr, flush=True)
            self._solved = _quick_validation(rules)

    def measure(self, agent: Agent) -> Metrics:
        measures = self._ladder.scores(agent, self.rules) if self._ladder.games else {}
        if self._solved is not None:
            agent.seed(_SEED)
            measures |= examine(agent, self._solved).means()
        return measures


@functools.cache
def _quick_validation(rules: Rules) -> SolvedPositions | None:
    table_seeds = table_seeds_within(rules, _TABLE_BYTES)
    most_in_play = min(table_seeds + _SEEDS_BEYOND_TABLE, _MOST_IN_PLAY)
    boards = sample_boards(rules, _POSITIONS, np.random.default_rng(_SEED), most_in_play)
    if not boards:
        return None
    solver = Solver(rules, memory_mb=64, endgame_seeds=table_seeds, progress=False)
    return SolvedPositions(Positions(boards), solver.action_values_batch(boards))


def write_metrics(folder: Path, rows: list[Metrics]) -> None:
    write_atomically(folder / METRICS_FILE, "".join(json.dumps(row) + "\n" for row in rows))


def as_metrics(given: Mapping[str, object], reserved: Metrics) -> Metrics:
    """A user's own figures as plain numbers, which must not pass for ours."""
    if taken := given.keys() & {*reserved, "exploitability", "sampled_exploitability"}:
        raise ValueError(f"the metric {min(taken)!r} is measured for you; give yours another name")
    try:
        plain = {name: v.item() if hasattr(v, "item") else v for name, v in given.items()}
        return {str(name): float(value) for name, value in plain.items()}  # type: ignore[arg-type]
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"every metric must be one number, but these are {given}") from None


class Grader:
    """Grades an agent now and then as our trainers do: on the validation set, never the test set.

    The folder then works in `read_metrics` and `plot_learning_curves`.

    Args:
        out: The folder for `metrics.jsonl`. It may hold other files of yours.
        rules: By default the suite's, or else the first agent's own, or else Kalah(6,4).
        suite: Solved positions, or their file. By default the shipped suite for the rules; if
            there is none, up to 500 positions are solved at the first `log`.
        games: Games against each of minimax depths 2, 4 and 6 in a grading; 0 for none.
        resume: Add to the metrics that the folder holds. Otherwise such a folder is refused.
        exploitability_every: On a small board, measure the exact exploitability at every so many
            gradings; 0 for never. By default, as often as a sixth of the time allows.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     row = Grader(folder, games=0).log("greedy", steps=1000, loss=0.5)
    ...     read_metrics(folder) == [row]
    True
    >>> list(row)
    ['steps', 'seconds', 'regret', 'blunder_rate', 'optimal_rate', 'loss']
    """

    def __init__(
        self,
        out: PathLike,
        rules: Rules | None = None,
        *,
        suite: Suite | PathLike | None = None,
        games: int = LADDER_GAMES,
        resume: bool = False,
        exploitability_every: int | None = None,
    ) -> None:
        self._every = optional_number("exploitability_every", exploitability_every, 0, MAX_SEED)
        self._folder, self._games = Path(out), games and 2 * pair_count(games)
        self._suite, self._rules = suite_and_rules(suite, rules)
        self._validation: Validation | None = None
        has_metrics = (self._folder / METRICS_FILE).exists()
        if has_metrics and not resume:
            raise FileExistsError(
                f"{out} already holds {METRICS_FILE}; pass resume=True or choose a new folder"
            )
        self._folder.mkdir(parents=True, exist_ok=True)
        self._rows = read_metrics(out) if has_metrics else []
        self._started = time.perf_counter() - (self._rows[-1]["seconds"] if self._rows else 0.0)

    def log(self, agent: AgentLike, steps: int, **metrics: object) -> Metrics:
        """Grade the agent, and add a row to the folder's metrics.

        Args:
            agent: Anything that `make_agent` takes. It must go on playing the same rules.
            steps: How far training has come. It may not fall from one row to the next.
            metrics: Numbers of your own to keep in the row, such as `loss=0.3`.

        Returns:
            The row: `steps`, `seconds` (not counting gradings), `ladder_score`, `score_depth_N`,
            `regret`, `blunder_rate`, `optimal_rate` and your own. If it was measured there is
            `exploitability` too and, for a model with logits, `sampled_exploitability`.
        """
        called = time.perf_counter()
        earliest = int(self._rows[-1]["steps"]) if self._rows else 0
        steps = whole_number("steps", steps, earliest, MAX_SEED)
        player = make_agent(agent, rules=self._rules)
        if self._validation is None:
            self._rules = rules_of(self._rules, player)
            self._exploitabilities = Exploitabilities(self._rules, self._every)
            self._validation = Validation(self._rules, self._suite, self._games)
        worst_case = self._exploitabilities.measure(player)  # First, as it reseeds the agent.
        row = {
            "steps": steps,
            "seconds": called - self._started,
            **self._validation.measure(player),
            **worst_case,
        }
        row |= as_metrics(metrics, row)
        write_metrics(self._folder, [*self._rows, row])
        self._rows.append(row)
        self._started += time.perf_counter() - called
        return dict(row)

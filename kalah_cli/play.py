"""The `play` command."""

import itertools
from pathlib import Path

import kalah_agents
from kalah_agents.loading.spec import make_agent
from kalah_agents.play.duel import HINT_AGENT, Duel
from kalah_agents.play.terminal import ask, play_in_terminal
from kalah_cli.options import NO_RULES, AllowPickle, RulesFlags, check_output
from kalah_env.rules import seat_number


def play(
    *,
    opponent: str = "minimax:depth=4",
    side: str = "south",
    start: str | None = None,
    save: Path | None = None,
    seed: int | None = None,
    rules: RulesFlags = NO_RULES,
    allow_pickle: AllowPickle = False,
) -> None:
    """Play an agent in the terminal, with hints and undo. The game is saved as a record.

    Args:
        opponent: An agent string, such as greedy, pretrained or perfect.
        side: south (moves first) or north.
        start: A position such as "4,4,4,4,4,4/0/4,4,4,4,4,4/0 S".
        save: File for the record. By default the first free game-N.txt.
        seed: Makes the opponent's choices repeatable.
    """
    check_output(save)
    agent = make_agent(opponent, seed, allow_pickle=allow_pickle)
    board = rules.board(start, agent.rules)
    duel = Duel(make_agent(agent, rules=board.rules), seat_number(side), board, HINT_AGENT)
    try:
        play_in_terminal(duel)
    finally:
        if duel.record.actions:
            numbered = (Path(f"game-{number}.txt") for number in itertools.count(1))
            path = save or next(path for path in numbered if not path.exists())
            print(f"Moves: {' '.join(duel.record.letters)}")
            duel.record.save(path)
            print(f"Saved to {path}")
    if duel.board.is_over and ask("Analyze the game? [y/N] ") in ("y", "yes"):
        print(kalah_agents.analyze(duel.record))

from .agent import Agent, AgentError
from .evaluation.analysis import Analysis, analyze
from .evaluation.certificate import Proof, certify
from .evaluation.comparison import Comparison, compare
from .evaluation.dataset import Dataset
from .evaluation.exploit import Exploit, exploit
from .evaluation.grader import Grader
from .evaluation.grading import Grade, Mistake
from .evaluation.holding import HoldRate, hold_rate
from .evaluation.labelling import make_dataset
from .evaluation.match import MatchResult, play_match
from .evaluation.plots import plot_game, plot_report_card
from .evaluation.report_card import LADDER, ReportCard, evaluate
from .evaluation.sampling import make_suite
from .evaluation.statistics import Estimate
from .evaluation.strategy import Strategy
from .evaluation.suite import Suite
from .models.encoding import encode, feature_count
from .models.model import Model
from .models.ntuple import NTupleNetwork
from .models.torch_encoding import Encoder
from .play.frames import save_gif
from .play.widget import KalahWidget
from .players.spec import make_agent
from .players.tables import TableAgent
from .reporting.plots import plot_learning_curves, read_metrics
from .search.puct import SearchResult, SearchSettings
from .search.tree_search import TreeSearch
from .solver.solution import Bounds, Solution
from .solver.solver import Solver
from .tournament.report import plot_standings
from .tournament.round_robin import run_tournament
from .tournament.standings import Standings, load_tournament

__all__ = [
    "LADDER",
    "Agent",
    "AgentError",
    "Analysis",
    "Bounds",
    "Comparison",
    "Dataset",
    "Encoder",
    "Estimate",
    "Exploit",
    "Grade",
    "Grader",
    "HoldRate",
    "KalahWidget",
    "MatchResult",
    "Mistake",
    "Model",
    "NTupleNetwork",
    "Proof",
    "ReportCard",
    "SearchResult",
    "SearchSettings",
    "Solution",
    "Solver",
    "Standings",
    "Strategy",
    "Suite",
    "TableAgent",
    "TreeSearch",
    "analyze",
    "certify",
    "compare",
    "encode",
    "evaluate",
    "exploit",
    "feature_count",
    "hold_rate",
    "load_tournament",
    "make_agent",
    "make_dataset",
    "make_suite",
    "play_match",
    "plot_game",
    "plot_learning_curves",
    "plot_report_card",
    "plot_standings",
    "read_metrics",
    "run_tournament",
    "save_gif",
]

from .loading.imports import UntrustedFileError
from .loading.spec import make_agent
from .matches import LADDER, MatchResult, Tally, play_match
from .measure.analysis import Analysis, MoveAnalysis, analyze
from .measure.comparison import Comparison, Difference, compare
from .measure.grades import Calibration, Grade, Mistake
from .measure.monitoring import Grader
from .measure.plots import plot_game, plot_report_card
from .measure.report_card import ReportCard, evaluate
from .models.encoding import encode, feature_count
from .models.model import Model
from .models.network import Network
from .models.ntuple import NTupleNetwork
from .models.torch_encoding import Encoder
from .models.weights import Weights
from .play.frames import save_gif
from .play.widget import KalahWidget
from .players.agent import Agent, AgentError
from .players.puct import SearchResult, SearchSettings
from .players.table_agent import TableAgent
from .players.tree_search import TreeSearch
from .reporting.plots import plot_learning_curves, read_metrics
from .reporting.tables import Table
from .solver.prover import Bounds
from .solver.solver import Solution, Solver
from .statistics import Estimate
from .suites.dataset import Dataset
from .suites.labelling import make_dataset
from .suites.sampling import make_suite
from .suites.suite import SolvedPositions, Suite
from .tournament.report import plot_standings
from .tournament.round_robin import run_tournament
from .tournament.standings import Standing, Standings, load_tournament
from .worst_case.certificate import Held, HoldRate, Proof, certify, hold_rate
from .worst_case.exact import Weakness
from .worst_case.exploit import Exploit, exploit
from .worst_case.exploitability import Exploitability, exploitability
from .worst_case.graph import GameGraph
from .worst_case.strategy import Strategy

__all__ = [
    "LADDER",
    "Agent",
    "AgentError",
    "Analysis",
    "Bounds",
    "Calibration",
    "Comparison",
    "Dataset",
    "Difference",
    "Encoder",
    "Estimate",
    "Exploit",
    "Exploitability",
    "GameGraph",
    "Grade",
    "Grader",
    "Held",
    "HoldRate",
    "KalahWidget",
    "MatchResult",
    "Mistake",
    "Model",
    "MoveAnalysis",
    "NTupleNetwork",
    "Network",
    "Proof",
    "ReportCard",
    "SearchResult",
    "SearchSettings",
    "Solution",
    "SolvedPositions",
    "Solver",
    "Standing",
    "Standings",
    "Strategy",
    "Suite",
    "Table",
    "TableAgent",
    "Tally",
    "TreeSearch",
    "UntrustedFileError",
    "Weakness",
    "Weights",
    "analyze",
    "certify",
    "compare",
    "encode",
    "evaluate",
    "exploit",
    "exploitability",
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

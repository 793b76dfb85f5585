from .agent import Agent, AgentError
from .grading.analysis import Analysis, MoveAnalysis, analyze
from .grading.calibration import Calibration
from .grading.comparison import Comparison, Difference, compare
from .grading.grades import Grade, Mistake
from .grading.monitoring import Grader
from .grading.plots import plot_game, plot_report_card
from .grading.report_card import ReportCard, evaluate
from .graph.exact import Weakness
from .graph.exploitability import Exploitability, exploitability
from .graph.game import GameGraph
from .loading.spec import make_agent
from .loading.tables import TableAgent
from .matches.ladder import LADDER
from .matches.match import MatchResult, Tally, play_match
from .models.encoding import encode, feature_count
from .models.model import Model
from .models.ntuple import NTupleNetwork
from .models.torch_encoding import Encoder
from .models.weights import Weights
from .play.frames import save_gif
from .play.widget import KalahWidget
from .proofs.certificate import Proof, certify
from .proofs.exploit import Exploit, exploit
from .proofs.holding import Held, HoldRate, hold_rate
from .proofs.strategy import Strategy
from .reporting.plots import plot_learning_curves, read_metrics
from .reporting.tables import Table
from .search.puct import SearchResult, SearchSettings
from .search.tree_search import TreeSearch
from .solver.solution import Bounds, Solution
from .solver.solver import Solver
from .statistics import Estimate
from .suites.dataset import Dataset
from .suites.labelling import make_dataset
from .suites.sampling import make_suite
from .suites.suite import SolvedPositions, Suite
from .tournament.report import plot_standings
from .tournament.round_robin import run_tournament
from .tournament.standings import Standing, Standings, load_tournament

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

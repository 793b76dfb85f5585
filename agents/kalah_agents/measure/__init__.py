"""How far an agent is from perfect play: report cards, comparisons and analysis."""

"""Results as tables, JSON, plots and the HTML page."""

"""Progress bars, tables, plots and the HTML page."""

"""Round robins: stored results, ratings and the report page."""

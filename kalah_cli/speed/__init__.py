"""Speed, measured beside OpenSpiel in the same run."""

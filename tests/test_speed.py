"""`kalah bench`."""

import json


def test_bench_measures_both_sides(kalah):
    rows = json.loads(kalah("bench", "envs", "--repeats", 1, "--seconds", 0.01, "--json")[1])
    for row in rows["measurements"]:
        assert row["ratio"] == row["per_second"] / row["peer_per_second"]

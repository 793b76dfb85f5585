"""Temporal-difference learning of look-up tables, by compiled self-play."""

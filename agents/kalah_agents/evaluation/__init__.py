"""The former home of `kalah_agents.statistics`, kept for programs that import it from here."""

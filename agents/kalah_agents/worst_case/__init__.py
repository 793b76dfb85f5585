"""What an agent achieves against every reply: exploitability, exploits and proofs."""

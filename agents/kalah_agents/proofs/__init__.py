"""What an agent achieves against every reply: proofs, exploits and the hold rate."""

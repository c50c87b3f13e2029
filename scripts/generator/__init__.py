"""The parts of scripts/bench-generator."""

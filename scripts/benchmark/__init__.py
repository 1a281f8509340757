"""The inputs and peers of scripts/bench."""

"""The subjects of scripts/benchmark."""

"""The search under the autotuner, and the processes that try its candidates."""

"""The grid that `python -m benchmarks` times. Each interface is a file of jobs, and each job yields `Figure`s."""

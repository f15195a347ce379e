"""Dask workers for a trial's runs: processes on this machine, or Slurm jobs."""

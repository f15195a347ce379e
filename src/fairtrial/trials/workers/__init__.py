"""Workers that train a trial's runs side by side: processes on this machine, or Dask's on a cluster."""

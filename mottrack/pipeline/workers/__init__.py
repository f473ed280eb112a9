"""Where calls are made: in this process, in worker processes, or on Dask."""

hot += files('pair_lags.pyx', 'row_hashes.pyx')

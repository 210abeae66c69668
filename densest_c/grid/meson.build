hot += files('ranges.pyx', 'spread.pyx', 'gather.pyx', 'blur.pyx')

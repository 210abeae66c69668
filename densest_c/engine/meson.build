hot += files('balls.pyx', 'neighbours.pyx', 'sums.pyx', 'tree.pyx', 'windows.pyx')

hot += files('tree.pyx', 'sums.pyx', 'windows.pyx', 'balls.pyx', 'neighbours.pyx', 'line.pyx')

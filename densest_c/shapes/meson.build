hot += files('images.pyx')

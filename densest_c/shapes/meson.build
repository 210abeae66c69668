hot += files('images.pyx', 'products.pyx')

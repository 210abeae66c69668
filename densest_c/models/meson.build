hot += files('binning.pyx', 'em.pyx', 'gaussians.pyx', 'seeding.pyx')

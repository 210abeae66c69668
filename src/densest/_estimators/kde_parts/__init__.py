"""The parts of `KDE`, some of which `ParzenWindow` and `SphericalKDE` share."""

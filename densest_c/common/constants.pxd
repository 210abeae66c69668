# The constants that both the loops and Python use. Python reads them from `_compiled.constants`.


cpdef enum:
    BLOCK = 64  # queries that walk the tree together, at most: the bits of a mask
    PADDING = 64  # numbers that a loop may read past the end of an array ordered by position
    MAX_MOMENTS = 40  # of a node expansion
    MAX_POWER = 3  # of a QUADRATIC profile
    MAX_AXES = 3  # of a grid
    SPLINE_ORDER = 8  # the nodes that a grid's B-spline covers on each axis


cpdef enum Form:  # a kernel's profile at radius r
    GAUSSIAN  # 2^(-r²)
    EXPONENTIAL  # 2^(-r)
    QUADRATIC  # (1 - r²)^power, for r <= 1
    RADIAL  # a polynomial in 1 - r, for r <= 1


cpdef enum ExpansionKind:  # how all samples of a node are added to a sum at once
    NO_EXPANSION
    PRODUCT_MOMENTS  # (1 - r²)^power, from moments of products of 1, the coordinates and r²
    POWER_MOMENTS  # any polynomial profile in one column, from moments of powers
    END_SUMS  # the exponential in one column, from its sums at the node's two ends


cpdef enum Precision:  # of packed samples
    DOUBLES
    FLOATS
    INTEGERS  # of 16 bits


cpdef enum Metric:
    EUCLIDEAN
    CHEBYSHEV
    MANHATTAN


cpdef enum CovarianceConstraint:  # what EM may change
    FREE
    TIED  # one covariance for all components
    SPHERICAL  # one variance for all columns
    MEANS_ONLY  # weights and covariances are fixed; with narrow components, this is k-means

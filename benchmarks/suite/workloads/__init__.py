"""Every timed job, by name. The gate, the asv suite and the comparison with peers run these."""

from .core import AWKWARD, CORE, VARIANTS
from .features import FEATURES
from .models import MODELS

WORKLOADS = CORE | VARIANTS | AWKWARD | MODELS | FEATURES
# What asv and the full gate measure. Of the awkward cases, only Gaussian sums in two columns.
TRACKED = [name for name in WORKLOADS if name not in AWKWARD or name.startswith("kde-d2")]

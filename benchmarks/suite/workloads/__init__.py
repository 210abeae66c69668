"""Every timed job, by name. The asv suite and the comparison with peers both run these."""

from .core import CLIFFS, CORE, VARIANTS
from .features import FEATURES
from .models import MODELS

WORKLOADS = CORE | VARIANTS | CLIFFS | MODELS | FEATURES

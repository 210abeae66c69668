"""The constants and enumerations that the loops share with Python."""
include "constants.pxd"

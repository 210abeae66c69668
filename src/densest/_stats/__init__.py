"""The statistical primitives that the selection rules and the fits share."""

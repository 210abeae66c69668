"""The cost model and every tuning constant. Times are nanoseconds on one core."""

# A thread must have at least this much work to be worth waking.
THREAD_START_NS = 40_000

import collections
import sys

from . import KINDS

kind, first, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
outcomes = collections.Counter()
for seed in range(first, first + count):
    try:
        outcomes.update(KINDS[kind].check(seed))
    except Exception as error:
        outcomes["MISMATCH"] += 1
        print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
print(kind, dict(outcomes))
sys.exit("MISMATCH" in outcomes)

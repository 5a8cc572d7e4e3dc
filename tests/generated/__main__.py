"""The command that runs a campaign. It prints each failure as a script, and exits with 1 if there was any."""

import argparse
import collections
import os
import sys
import time

from lapilli._native import Compiled

from . import campaign

# Workers inherit these. No program is seen twice, so caches only cost time, and each worker has one core.
SETTINGS = {
    "LAPILLI_SATURATION": "4",
    "LAPILLI_TUNING": "random:0",
    "LAPILLI_CACHE_DIR": os.devnull,
    "__GL_SHADER_DISK_CACHE": "0",
    "MESA_SHADER_CACHE_DISABLE": "true",
    "LP_NUM_THREADS": "1",
    "RAYON_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Lavapipe's own optimiser is not under test, and would take a quarter of the time.
    "GALLIVM_PERF": "nopt",
}
PROGRAMS_BETWEEN_REPORTS = 250

parser = argparse.ArgumentParser("python -m generated", description="Compares generated kernels with the simulator.")
parser.add_argument("first_seed", type=int)
parser.add_argument("count", type=int)
parser.add_argument("--devices", default="llvmpipe,cpu", help="names of devices, with commas between them")
parser.add_argument("--jobs", type=int, default=1, help="the number of worker processes")
parser.add_argument("--no-shrink", action="store_true", help="print failures as they were generated")
parser.add_argument("--passes", action="store_true", help="count the programs that each optional pass changes")
options = parser.parse_args()
os.environ.update(SETTINGS | dict(os.environ), GENERATED_COUNTS_PASSES="1" * options.passes)

seeds, start = range(options.first_seed, options.first_seed + options.count), time.monotonic()
outcomes, failed = collections.Counter(dict.fromkeys(["agreed", "faulted", "refused", "failed"], 0)), {}
changed = collections.Counter(dict.fromkeys(Compiled.optional_passes(), 0))
results = campaign.run(seeds, options.devices.split(","), options.jobs, not options.no_shrink)
for seed, (verdict, script) in zip(seeds, results, strict=True):
    outcomes[verdict.outcome] += 1
    changed.update(verdict.passes)
    if script:
        failed.setdefault(f"{verdict.device or 'a device'}: {verdict.symptom}", []).append(seed)
        print(script, flush=True)
    if outcomes.total() % PROGRAMS_BETWEEN_REPORTS == 0 or seed == seeds[-1]:
        counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
        print(f"{outcomes.total()} programs in {time.monotonic() - start:.0f} s: {counts}", flush=True)
if options.passes:
    print(*(f"{name} changed {changed[name]}" for name in Compiled.optional_passes()), sep="\n")
for symptom, found in failed.items():
    print(f"{len(found)} failed on {symptom}. The first seeds are {found[:10]}.")
sys.exit(bool(failed))

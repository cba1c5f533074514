"""A rebuild's floor: `python -m tools.bench.engines_alone LOCK PREFIX [checked]` prints seconds.

rattler and uv link the cached packages at the same time, and nothing is set up. With `checked`,
reading the lock counts too, and so does looking for damaged files in the cache.
"""

import os
import sys
import time
from pathlib import Path

from provisioner.cache.large_wheels import index_of
from provisioner.engines import uv_installing
from provisioner.engines.uv_interpreter import RememberedPython
from provisioner.install.fetching import link_from_cache, missing_from_cache
from provisioner.install.wheels import as_offered, intact_in_cache, requirement_line
from provisioner.locking.lockfile import read_lock
from provisioner.system.cache import cache_part
from provisioner.system.processes import in_background

is_checked, started = sys.argv[3:] == ["checked"], time.perf_counter()
lock, prefix = read_lock(Path(sys.argv[1])).platforms["linux-64"], Path(sys.argv[2])
reading = time.perf_counter() - started if is_checked else 0
conda, wheels = lock.of("conda"), lock.of("pip").values()
lines = [requirement_line(as_offered(wheel), prefix) for wheel in wheels]
indexes = [index for wheel in wheels if (index := index_of(wheel))]
python = RememberedPython(prefix, conda["python"].identity)
cache_part("uv")
prefix.mkdir()
with python.for_uv(may_learn=False) as asking:
    started = time.perf_counter()
    linked = in_background(
        lambda: uv_installing.install(
            lines, python.program, asking=asking, first_indexes=indexes, offline=True
        )
    )
    sound = in_background(lambda: intact_in_cache([*wheels] * is_checked))
    assert not missing_from_cache([*conda.values()] * is_checked, [])
    link_from_cache([*conda.values()], prefix)
    linked()
    sound()
    print(reading + time.perf_counter() - started, flush=True)
os._exit(0)  # rattler's threads can crash the interpreter while it shuts down

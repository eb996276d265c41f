"""Random transformations by name, at random matches: whatever is not refused must keep NumPy's answer."""

from random import Random

from sdfgjit.passes.pipeline import PASSES
from sdfgjit.transformations.matching import TRANSFORMATIONS


def random_script(seed):
    """A function for `jit(transform=...)`."""
    ours = {name: kind for name, kind in TRANSFORMATIONS.items() if kind.__module__.startswith("sdfgjit.")}
    by_pattern = [name for name, kind in ours.items() if kind.pattern] + ["CopyToDevice"]

    def transform(sdfg):
        random = Random(seed)
        for _ in range(16):
            name = random.choice(by_pattern if random.random() < 0.7 else sorted({*ours, *PASSES.names}))
            options = {
                "LocalStorage": {"array": random.choice(sorted(sdfg.data))},
                "MapTiling": {"sizes": random.choice([3, 8, (None, 4)])},
                "Vectorization": {"width": random.choice([2, 3, 8])},
            }
            if matches := sdfg.matches(name, **options.get(name, {})):
                sdfg = sdfg.apply(random.choice(matches))
        return sdfg.finalize() if random.random() < 0.4 else sdfg

    return transform

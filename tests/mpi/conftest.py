import pytest


@pytest.fixture(autouse=True)
def shared_cache(cache_folder, tmp_path_factory, monkeypatch):
    """Code does not depend on the number of ranks, so jobs of all sizes share it, across pytest's workers too."""
    base = tmp_path_factory.getbasetemp()
    run = base.parent if base.name.startswith("popen-") else base
    monkeypatch.setenv("SDFGJIT_CACHE_DIR", str(run / "mpi-programs"))

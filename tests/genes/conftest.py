import pytest

from lowvaf.inputs.reference import open_reference


@pytest.fixture(scope="module")
def reference(shared, tmp_path_factory):
    return open_reference(shared / "data/chr17_tp53.fa.gz", tmp_path_factory.mktemp("work"))

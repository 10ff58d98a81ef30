import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base import state_file
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import GpufleetError
from ansible_collections.gpufleet.core.plugins.module_utils._driver import build_log_text

SAVED = {
    "clean": lambda text: text.encode(),
    "mark": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "indented": lambda text: "".join(f"\t{line}" for line in text.splitlines(True)).encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_state_file(tmp_path, save):
    (path := tmp_path / "driver.json").write_bytes(save(state_file.dumps(1, {"branch": 580})))
    assert state_file.load(str(path), 1, {"branch": int}) == {"branch": 580}
    with pytest.raises(GpufleetError, match=r"driver\.json: not in format 2"):
        state_file.load(str(path), 2, {"branch": int})


def test_the_compilers_error_is_found_among_later_lines():
    assert build_log_text.errors("a.c:1:2: error: no\n" + "  CC [M] b.o\n" * 99) == "a.c:1:2: error: no"

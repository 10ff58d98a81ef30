import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._editors import yaml_text


@pytest.mark.parametrize(
    "text",
    [
        "data-dir: /a b",
        "w: &d /c\nx: &d /a b\ndata-dir: *d",
        "data-dir: >-\n  /a\n  b",
        '{"data-dir":\t"/a b"}',
        "x:\n  data-dir: /c\ndata-dir: '/a b' # d\r\n",
    ],
)
def test_yaml_with_spaces_anchors_and_folded_text(text):
    assert yaml_text.scalar(text, "data-dir") == "/a b"

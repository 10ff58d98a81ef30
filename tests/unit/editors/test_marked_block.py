import pytest
from ansible_collections.gpufleet.core.plugins.module_utils._base.errors import ContentError
from ansible_collections.gpufleet.core.plugins.module_utils._editors import marked_block


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_marked_block_leaves_the_sites_lines(newline):
    site = f"a-1.*{newline}"
    first = marked_block.replaced(site, "x", ["b-1.*"]) + site
    second = marked_block.replaced(first, "x", ["b-2.*"])
    assert second == first.replace("b-1", "b-2")
    assert marked_block.replaced(second, "x", []) == site * 2
    assert marked_block.replaced(first.lower().replace(" ", "\xa0"), "x", ["b-2.*"]) == second
    with pytest.raises(ContentError, match="has no end"):
        marked_block.replaced(first.replace("END", ""), "x", [])

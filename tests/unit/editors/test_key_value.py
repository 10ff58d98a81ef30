from ansible_collections.gpufleet.core.plugins.module_utils._editors import key_value


def test_an_environment_file_keeps_its_other_lines():
    assert key_value.with_value("# A=0\r\nA='1'\r\nB=2", "A", "3") == "# A=0\r\nA=3\r\nB=2"
    assert key_value.with_value("B=2", "A", "3") == "B=2\nA=3\n"

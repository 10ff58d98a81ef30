from ansible_collections.gpufleet.core.plugins.plugin_utils import _masking


def test_passwords_are_masked_in_text_for_people_and_logins_nowhere():
    spec = {"logins": {"no_log": True}, "platform": {"options": {"proxy": {}}}}
    values = {
        "logins": {"registry.acme.lab": {"username": "acme", "password": "lab"}},
        "platform": {"proxy": "http://acme:p%40ss@a"},
    }
    secrets = set(_masking.passwords(spec, values))
    assert secrets == {"lab", "p%40ss", "p@ss"}
    result = _masking.masked({"address": "registry.acme.lab", "msg": "acme: p@ss is wrong"}, secrets)
    assert result == {"address": "registry.acme.lab", "msg": "acme: ******** is wrong"}

from ansible_collections.gpufleet.core.plugins.module_utils._base.config_file import edit_text
from ansible_collections.gpufleet.core.plugins.module_utils._base.run import Run
from ansible_collections.gpufleet.core.plugins.module_utils._remove import texts


def test_a_file_that_we_created_stays_once_the_site_has_edited_it(tmp_path):
    path = tmp_path / "a"
    edit_text(run := Run(), str(path), lambda _: "ours\n")
    path.write_text("ours\ntheirs\n")
    assert not texts.restore_file(Run(), run.remembered[-1])
    path.write_text("ours\n")
    assert (texts.restore_file(Run(), run.remembered[-1]), path.exists()) == (True, False)

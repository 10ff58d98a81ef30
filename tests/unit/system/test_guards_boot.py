"""Which kernel boots next, and what stops a reboot."""

from ansible_collections.gpufleet.core.plugins.module_utils._system import grub_text


def entry(title, identity, release):
    return f"menuentry '{title}' $menuentry_id_option '{identity}' {{\n\tlinux\t/boot/vmlinuz-{release} ro\n}}\n"


def test_an_entry_is_chosen_by_its_own_kernel_under_a_submenu_without_an_id():
    text = "submenu 'More' {\n" + entry("a", "gnulinux-6.1-rt", "6.1-rt") + entry("b", "gnulinux-6.1", "6.1") + "}"
    assert grub_text.choice_of(grub_text.parse(text).entries, "6.1") == "More>gnulinux-6.1"

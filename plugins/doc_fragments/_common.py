"""Documentation that several modules share."""

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Predicts the result without changing the host.
    support: full
  diff_mode:
    description: Shows each file before and after, when run with C(--diff).
    support: full
"""

    EDITOR = r"""
options:
  root:
    description:
      - The root of an image tree. Absolute links and unit files are looked up under it, and no service is touched.
      - O(path) stays the whole path, and must lie under it.
    type: path
    default: /
  backup:
    description: Keep a dated copy of a file that changes.
    type: bool
    default: false
notes:
  - Only the bytes that must change do. Comments, order, indentation, line ends, a byte order mark, owner, mode,
    extended attributes and symbolic links stay.
  - A file that cannot be parsed, is ambiguous, is read-only, is over 16 MiB or is over 100 levels deep is refused and
    left as it was.
"""

    SETTINGS = r"""
options:
  settings:
    description: What to set, as a nested mapping. Each key is one literal key, never split at dots.
    type: dict
    default: {}
  absent:
    description: What to remove. Each entry is a top-level key, or a list of keys that leads to a nested one.
    type: list
    elements: raw
    default: []
"""

    ACTIVATION = r"""
options:
  user:
    description:
      - The user whose rootless Docker is meant. The work is done as that user, and touches nothing of the rootful one.
    type: str
  activate:
    description:
      - Also make the running service take what was asked, whether or not this run changed the file.
      - It is reloaded where that is enough, and restarted only if running work survives. Otherwise the restart is
        reported in RV(pending). If the service does not come back, the earlier file is restored.
    type: bool
    default: false
  allow_container_stop:
    description: Let O(activate) restart the service even where that stops containers.
    type: bool
    default: false
  activation_timeout:
    description: Seconds to wait for the service to come back.
    type: int
    default: 120
"""

    LIBRARIES = r"""
options:
  controller_libraries:
    description: Set by the action plugin, which sends Python libraries from the Ansible controller along. Leave it out.
    type: str
"""

    DOCTOR = r"""
options:
  gpus:
    description: The least number of GPUs to expect on the PCI bus. Without it, a GPU that has left the bus goes unseen.
    type: int
    default: 0
  ignore:
    description: The ids of findings, or the names of whole checks, that do not count on this node.
    type: list
    elements: str
    default: []
  severity:
    description: The site's own severities, V(error) or V(warning), by finding, check, or an Xid such as C(xid.63).
    type: dict
    default: {}
  bulletins:
    description: The path on the node of a newer table of security bulletins than the collection's.
    type: str
    default: ""
attributes:
  check_mode:
    description: Runs in check mode too.
    support: full
requirements:
  - nvidia-ml-py on the Ansible controller
"""

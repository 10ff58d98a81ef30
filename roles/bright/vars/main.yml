---
__bright_root: "{{ bright_image_root or '/cm/images/' ~ bright_image }}"

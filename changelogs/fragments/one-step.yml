---
minor_changes:
  - site.yml does a node's driver, toolkit, engines, settings, health check and doctor in one module run.
  - Each role's name is a tag on site.yml, and so is gpu_doctor.
  - Each change is logged to the node's journal, under the tag gpufleet.
  - gpufleet_async_timeout runs a node's step as an async job, which outlives a lost connection.
  - A variable that has one of the collection's prefixes and is unknown draws a warning with the nearest name.
bugfixes:
  - A shared gpufleet_* variable with a value of the wrong type is refused. gpufleet_health=enabled used to skip the role.
  - remove.yml uses the Python that the probe has found, for all its tasks.
  - Giving --tags to site.yml no longer ends in an error.

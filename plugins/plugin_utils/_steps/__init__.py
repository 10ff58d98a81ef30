"""The controller's side of each step: one file for each role or playbook, and one function for each step."""
